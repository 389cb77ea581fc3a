#include "rendezvous/peer/requests.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "common/net/secret.hpp"
#include "common/os/random.hpp"
#include "rendezvous/client/interruption.hpp"

namespace xrun::peer {
namespace {

constexpr size_t secret_bytes = 16;
constexpr size_t header_bytes = secret_bytes + sizeof(uint32_t);
constexpr size_t chunk_bytes = 32768;
// Few enough for a process that may open only 1,024 files.
constexpr size_t most_connections = 128;
constexpr Duration time_for_runner_up_to_connect = 100ms;
constexpr Duration time_for_runner_up_to_answer = 2s;
constexpr Duration time_for_caller_when_full = 1s;

// One connection: what is still to be sent, and what has come.
class Conversation {
 public:
  explicit Conversation(Fd socket) : socket_(std::move(socket)) {}

  pollfd interest() const {
    return {socket_.get(), static_cast<short>(is_sending() ? POLLOUT : POLLIN), 0};
  }
  Clock::time_point last_progress() const { return last_progress_; }
  bool is_sending() const { return sent_ < own_bytes_.size() + lent_.size(); }

  // A long body is not copied, since it may go to many ranks at once, and must outlive this.
  void say(const std::string& secret, std::string_view body, bool may_borrow = false) {
    own_bytes_ = secret + to_bytes(static_cast<uint32_t>(body.size()));
    if (may_borrow && body.size() > chunk_bytes) {
      lent_ = body;
    } else {
      own_bytes_ += body;
    }
  }

  // Sends or receives what it can. Returns 0 or an errno value.
  int advance() {
    char buffer[chunk_bytes];
    const std::string_view unsent = sent_ < own_bytes_.size()
                                        ? std::string_view(own_bytes_).substr(sent_)
                                        : lent_.substr(sent_ - own_bytes_.size());
    const ssize_t size = !unsent.empty()
                             ? send(socket_.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL)
                             : recv(socket_.get(), buffer, sizeof buffer, 0);
    if (size < 0) return errno == EAGAIN || errno == EINTR ? 0 : errno;
    if (size == 0) return ECONNRESET;
    if (unsent.empty()) {
      received_.append(buffer, size);
    } else {
      sent_ += size;
    }
    if (static_cast<size_t>(size) >= header_bytes) last_progress_ = Clock::now();
    return 0;
  }

  bool has_header() const { return received_.size() >= header_bytes; }
  bool opens_with(std::string_view secret) const {
    return is_same_secret(std::string_view(received_).substr(0, secret_bytes), secret);
  }
  std::optional<std::string_view> whole_body() const {
    const std::string_view bytes = received_;
    if (!has_header()) return std::nullopt;
    const auto length = from_bytes<uint32_t>(bytes.substr(secret_bytes, sizeof(uint32_t)));
    if (bytes.size() - header_bytes < length) return std::nullopt;
    return bytes.substr(header_bytes, length);
  }

 private:
  Fd socket_;
  Clock::time_point last_progress_ = Clock::now();  // a stranger's trickle is none
  std::string own_bytes_;
  std::string_view lent_;
  size_t sent_ = 0;
  std::string received_;
};

struct Attempt {
  Request& request;
  Conversation conversation;

  void advance() {
    request.error = conversation.advance();
    if (request.error != 0) return;
    request.connected = true;
    if (!conversation.has_header()) return;
    if (conversation.opens_with(request.secrets->answer)) {
      request.reply = conversation.whole_body();
    } else {
      request.error = EPROTO;
    }
  }
};

void begin(Request& request, std::list<Attempt>& attempts) {
  Fd socket = begin_connect_tcp(request.address, request.port);
  if (!socket) {
    request.error = errno;
    return;
  }
  attempts.push_back({request, Conversation(std::move(socket))});
  const Secrets& secrets = *request.secrets;
  attempts.back().conversation.say(request.body.empty() ? secrets.probe : secrets.password,
                                   request.body, true);
}

// False once the caller has been answered, or has proved a stranger.
bool attend(Conversation& caller, const Secrets& secrets,
            const std::function<std::string(std::string_view)>& answer) {
  if (caller.is_sending()) return caller.advance() == 0 && caller.is_sending();
  if (caller.advance() != 0) return false;
  if (!caller.has_header()) return true;
  if (caller.opens_with(secrets.probe)) {
    caller.say(secrets.answer, "");
  } else if (!caller.opens_with(secrets.password)) {
    return false;
  } else if (const std::optional<std::string_view> body = caller.whole_body()) {
    caller.say(secrets.answer, answer(*body));
  }
  return true;
}

}  // namespace

Secrets make_secrets() {
  return {random_bytes(secret_bytes), random_bytes(secret_bytes), random_bytes(secret_bytes)};
}

bool Request::was_refused() const {
  return error == ECONNREFUSED || error == ECONNRESET || error == EPIPE || error == EPROTO;
}

void send_requests(std::span<Request> requests, Duration timeout, Await goal) {
  std::optional<Clock::time_point> first_reply;
  const auto deadline_of = [&](const Attempt& attempt) {
    if (!first_reply || goal == Await::all) return attempt.conversation.last_progress() + timeout;
    if (goal == Await::first_reply) return *first_reply;
    return *first_reply + (attempt.request.connected ? time_for_runner_up_to_answer
                                                     : time_for_runner_up_to_connect);
  };
  std::list<Attempt> attempts;
  for (auto next = requests.begin();;) {
    while (next != requests.end() && attempts.size() < most_connections) begin(*next++, attempts);
    if (attempts.empty()) return;
    std::vector<pollfd> sockets;
    Clock::time_point soonest = Clock::now() + interruption_slice;
    for (const Attempt& attempt : attempts) {
      sockets.push_back(attempt.conversation.interest());
      soonest = std::min(soonest, deadline_of(attempt));
    }
    const Duration left = std::max(0ms, std::chrono::ceil<Duration>(soonest - Clock::now()));
    const int ready = poll(sockets.data(), sockets.size(), static_cast<int>(left.count()));
    if (ready <= 0) check_for_interruption();
    if (ready < 0) continue;

    auto socket = sockets.begin();
    for (Attempt& attempt : attempts) {
      if (socket++->revents != 0) {
        attempt.advance();
      } else if (Clock::now() >= deadline_of(attempt)) {
        attempt.request.error = ETIMEDOUT;
      }
      if (attempt.request.reply && !first_reply) first_reply = Clock::now();
    }
    attempts.remove_if([](const Attempt& one) { return one.request.reply || one.request.error; });
  }
}

// Callers are heard all at once, so that a silent stranger delays nobody.
void serve_requests(int listener, const Secrets& secrets,
                    const std::function<std::string(std::string_view)>& answer) {
  constexpr int pause_when_full = 20;
  std::list<Conversation> callers;
  for (bool can_accept = true;;) {
    std::vector<pollfd> sockets = {{can_accept ? listener : -1, POLLIN, 0}};
    for (const Conversation& caller : callers) sockets.push_back(caller.interest());
    poll(sockets.data(), sockets.size(), can_accept ? -1 : pause_when_full);
    auto socket = sockets.begin();
    for (auto caller = callers.begin(); caller != callers.end();) {
      const bool stays = (++socket)->revents == 0 || attend(*caller, secrets, answer);
      caller = stays ? std::next(caller) : callers.erase(caller);
    }
    if (callers.size() == most_connections) {
      callers.remove_if([](const Conversation& caller) {
        return !caller.has_header() &&
               Clock::now() - caller.last_progress() > time_for_caller_when_full;
      });
    }
    can_accept = callers.size() < most_connections;
    if (!can_accept) continue;
    if (Fd connection = accept_connection(listener)) {
      callers.emplace_back(std::move(connection));
    } else {
      can_accept = errno == EAGAIN;  // and not spin while the program has used up its descriptors
    }
  }
}

}  // namespace xrun::peer
