#include "rendezvous/net/acceptor.hpp"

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

void Acceptor::accept() {
  Fd connection = accept_connection(listener_.get());
  if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
    if (errno == EMFILE && on_out_of_descriptors_) std::exchange(on_out_of_descriptors_, {})();
    // The listener stays readable, so watching it would spin.
    retry_.start(100ms, [this] { accept(); });
    return;
  }
  listener_.when_readable([this] { accept(); });
  if (connection) on_connection_(std::move(connection));
}

}  // namespace xrun
