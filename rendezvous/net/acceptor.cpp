#include "rendezvous/net/acceptor.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>

#include "common/net/socket.hpp"

namespace xrun {

Acceptor::Acceptor(const EventLoop& loop, Fd listener, std::function<void(Fd)> on_connection,
                   Callback on_out_of_descriptors)
    : listener_(loop, std::move(listener)),
      retry_(loop),
      on_connection_(std::move(on_connection)),
      on_out_of_descriptors_(std::move(on_out_of_descriptors)) {
  listener_.when_readable([this] { accept(); });
}

int Acceptor::port() const { return local_port(listener_.get()); }

void Acceptor::await_first_bytes() const {
  const int seconds = 1;
  setsockopt(listener_.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

// A few at a time, so that a rush costs no wait for each caller, and holds up nothing else.
void Acceptor::accept() {
  constexpr int most_at_once = 64;
  for (int i = 0; i < most_at_once; ++i) {
    Fd connection = accept_connection(listener_.get());
    if (connection) {
      on_connection_(std::move(connection));
    } else if (errno == EAGAIN || errno == ECONNABORTED || i > 0) {
      break;  // with the last descriptor taken, accept fails even if nobody else waits
    } else {
      if (errno == EMFILE && on_out_of_descriptors_) std::exchange(on_out_of_descriptors_, {})();
      // The listener stays readable, so watching it would spin.
      return retry_.start(100ms, [this] { accept(); });
    }
  }
  listener_.when_readable([this] { accept(); });
}

}  // namespace xrun
