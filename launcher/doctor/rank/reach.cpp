#include "launcher/doctor/rank/reach.hpp"

#include <poll.h>
#include <unistd.h>

#include <deque>
#include <list>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/os/random.hpp"
#include "common/os/resource_limits.hpp"
#include "launcher/doctor/rank/output.hpp"

namespace xrun::doctor {
namespace {

class Reach {
 public:
  Reach(const std::vector<IpAddress>& addresses, PortRange ports, Duration timeout)
      : timeout_(timeout), most_calls_(std::max<size_t>(raise_open_file_limit(), 24) - 16) {
    if (!addresses.empty()) {
      const bool alone = addresses.size() == 1 && addresses[0].is_loopback();
      listener_ = listen_tcp(alone ? std::optional(addresses[0]) : std::nullopt, ports);
      const int port = local_port(listener_.get());
      for (const IpAddress& address : addresses) emit(Endpoint{address, port, token_});
    }
    emit(Listening{});
  }

  void serve() {
    for (;;) {
      while (!waiting_.empty() && calls_.size() < most_calls_) dial_next();
      if (calls_.empty() && std::exchange(has_all_orders_, false)) emit(CallsDone{});
      std::vector<pollfd> watched = {{STDIN_FILENO, POLLIN, 0}, {listener_.get(), POLLIN, 0}};
      for (const Dial& call : calls_) {
        watched.push_back({call.socket.get(), call.connected ? short{POLLIN} : short{POLLOUT}, 0});
      }
      if (poll(watched.data(), watched.size(), calls_.empty() ? -1 : 100) < 0) continue;
      while (const Fd caller = watched[1].revents != 0 ? accept_connection(listener_.get()) : Fd())
        send(caller.get(), token_.data(), token_.size(), MSG_NOSIGNAL);
      size_t index = 2;
      calls_.remove_if([&](Dial& call) { return advance(call, watched[index++].revents != 0); });
      if (watched[0].revents != 0 && !read_orders()) return;
    }
  }

 private:
  struct Dial {
    int node;
    Endpoint endpoint;
    Fd socket;
    bool connected = false;
    Clock::time_point deadline;
  };

  // TCP repeats its first packet after 1 s and 3 s.
  static constexpr Duration time_to_connect = 4s;

  static bool conclude(const Dial& call, std::optional<std::string> failure) {
    emit(Call{call.node, call.endpoint.address, std::move(failure)});
    return true;
  }

  void dial_next() {
    Dial call = std::move(waiting_.front());
    waiting_.pop_front();
    call.deadline = Clock::now() + time_to_connect;
    call.socket = begin_connect_tcp(call.endpoint.address, call.endpoint.port);
    if (call.socket) {
      calls_.push_back(std::move(call));
    } else {
      conclude(call, errno_text(errno));
    }
  }

  // True when the call is over.
  bool advance(Dial& call, bool ready) const {
    if (!ready) return Clock::now() > call.deadline && conclude(call, "no answer");
    if (!call.connected) {
      if (const int error = connect_result(call.socket.get())) {
        return conclude(call, errno_text(error));
      }
      call.connected = true;
      call.deadline = Clock::now() + timeout_ / 2;
      return false;
    }
    char answer[64];
    const std::optional<size_t> size = read_available(call.socket.get(), answer, sizeof answer);
    if (!size) return false;
    if (std::string_view(answer, *size) == call.endpoint.token) return conclude(call, std::nullopt);
    return conclude(call, "something else answered");
  }

  bool read_orders() {
    char buffer[16384];
    const std::optional<size_t> size = read_available(STDIN_FILENO, buffer, sizeof buffer);
    orders_.append(buffer, size.value_or(0));
    for (size_t end = 0; (end = orders_.find('\n')) != std::string::npos;) {
      if (const auto order = from_line(std::string_view(orders_).substr(0, end))) take(*order);
      orders_.erase(0, end + 1);
    }
    return size != 0;
  }

  void take(const FindingLine& order) {
    if (std::holds_alternative<EndOfEndpoints>(order.finding)) has_all_orders_ = true;
    if (const auto* endpoint = std::get_if<Endpoint>(&order.finding))
      waiting_.push_back({order.node, *endpoint});
  }

  Duration timeout_;
  size_t most_calls_;
  std::string token_ = random_hex(16);
  Fd listener_;
  std::string orders_;
  bool has_all_orders_ = false;
  std::deque<Dial> waiting_;
  std::list<Dial> calls_;
};

}  // namespace

void probe_reach(const std::vector<IpAddress>& addresses, PortRange ports, Duration timeout) {
  Reach(addresses, ports, timeout).serve();
}

}  // namespace xrun::doctor
