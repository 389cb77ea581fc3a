#include "rendezvous/peer/requests.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "common/net/secret.hpp"
#include "common/os/random.hpp"
#include "rendezvous/client/channel.hpp"
#include "rendezvous/client/interruption.hpp"

namespace xrun::peer {
namespace {

constexpr size_t secret_bytes = 16;
constexpr size_t secret_frame_bytes = frame_header_bytes + secret_bytes;
// Few enough for a process that may open only 1,024 files.
constexpr size_t most_connections = 128;
constexpr Duration time_for_runner_up_to_connect = 100ms;
constexpr Duration time_for_runner_up_to_answer = 2s;
constexpr Duration time_for_caller_when_full = 1s;

// One request and its reply, from either end.
struct Exchange {
  explicit Exchange(Fd socket) : channel(std::move(socket)) {}

  // Throws ProtocolError as soon as it is plain that what has come does not begin with a secret.
  void advance() {
    const size_t before = channel.bytes_sent() + channel.bytes_received();
    channel.advance();
    if (channel.bytes_sent() + channel.bytes_received() - before >= secret_frame_bytes)
      last_progress = Clock::now();
    if (secret) return;
    if (std::optional<Frame> frame = channel.next()) {
      if (frame->type != MessageType::peer_secret) reject_unexpected(*frame);
      secret = std::move(frame->body);
    } else if (channel.bytes_received() >= secret_frame_bytes) {
      throw ProtocolError("no secret was sent");
    }
  }

  std::optional<std::string> next_body() {
    std::optional<Frame> frame = channel.next();
    if (!frame) return std::nullopt;
    if (frame->type != MessageType::peer_body) reject_unexpected(*frame);
    return std::move(frame->body);
  }

  Channel channel;
  std::optional<std::string> secret;               // that the other end sent
  Clock::time_point last_progress = Clock::now();  // a stranger's trickle is none
};

struct Attempt {
  Request& request;
  Exchange exchange;

  void advance() {
    try {
      exchange.advance();
      request.error = exchange.channel.error();
      if (exchange.secret) take_reply();
    } catch (const ProtocolError&) {
      request.error = EPROTO;
    }
    request.connected = exchange.channel.bytes_sent() > 0;
  }

  void take_reply() {
    if (!is_same_secret(*exchange.secret, request.secrets->answer))
      throw ProtocolError("the secret is wrong");
    request.reply = exchange.next_body();
  }
};

void begin(Request& request, std::list<Attempt>& attempts) {
  Fd socket = begin_connect_tcp(request.address, request.port);
  if (!socket) {
    request.error = errno;
    return;
  }
  attempts.push_back({request, Exchange(std::move(socket))});
  Channel& channel = attempts.back().exchange.channel;
  const Secrets& secrets = *request.secrets;
  channel.queue(
      {MessageType::peer_secret, 0, request.body.empty() ? secrets.probe : secrets.password});
  // A long body may go to many ranks at once.
  if (!request.body.empty()) channel.queue_borrowed(MessageType::peer_body, request.body);
}

// False once the caller has been answered, or has proved a stranger.
bool attend(Exchange& caller, const Secrets& secrets,
            const std::function<std::string(std::string_view)>& answer) {
  Channel& channel = caller.channel;
  if (!channel.is_sending()) {
    Frame reply{MessageType::peer_body};
    try {
      caller.advance();
      if (!caller.secret) return channel.is_open();
      if (!is_same_secret(*caller.secret, secrets.probe)) {
        if (!is_same_secret(*caller.secret, secrets.password)) return false;
        const std::optional<std::string> request = caller.next_body();
        if (!request) return channel.is_open();
        reply.body = answer(*request);
      }
    } catch (const ProtocolError&) {
      return false;
    }
    channel.queue({MessageType::peer_secret, 0, secrets.answer});
    channel.queue(reply);
  }
  channel.flush();
  return channel.is_sending();
}

}  // namespace

Secrets make_secrets() {
  return {random_bytes(secret_bytes), random_bytes(secret_bytes), random_bytes(secret_bytes)};
}

bool Request::was_refused() const {
  return error == ECONNREFUSED || error == ECONNRESET || error == EPIPE || error == EPROTO;
}

bool Request::was_cut() const {
  return !reply && (error == ECONNRESET || error == EPIPE || error == ECONNABORTED);
}

void send_requests(std::span<Request> requests, Duration timeout, Await goal) {
  std::optional<Clock::time_point> first_reply;
  const auto deadline_of = [&](const Attempt& attempt) {
    if (!first_reply || goal == Await::all) return attempt.exchange.last_progress + timeout;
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
      sockets.push_back(attempt.exchange.channel.interest());
      soonest = std::min(soonest, deadline_of(attempt));
    }
    const Duration left = time_until(soonest);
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
  std::list<Exchange> callers;
  for (bool can_accept = true;;) {
    std::vector<pollfd> sockets = {{can_accept ? listener : -1, POLLIN, 0}};
    for (const Exchange& caller : callers) {
      pollfd& socket = sockets.emplace_back(caller.channel.interest());
      if (caller.channel.is_sending()) socket.events = POLLOUT;  // nothing more is read from it
    }
    poll(sockets.data(), sockets.size(), can_accept ? -1 : pause_when_full);
    auto socket = sockets.begin();
    for (auto caller = callers.begin(); caller != callers.end();) {
      const bool stays = (++socket)->revents == 0 || attend(*caller, secrets, answer);
      caller = stays ? std::next(caller) : callers.erase(caller);
    }
    if (callers.size() == most_connections) {
      callers.remove_if([](const Exchange& caller) {
        return !caller.secret && Clock::now() - caller.last_progress > time_for_caller_when_full;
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
