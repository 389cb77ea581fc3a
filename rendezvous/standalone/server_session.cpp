#include "rendezvous/standalone/server_session.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <future>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/net/secret.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"
#include "rendezvous/client/interruption.hpp"
#include "rendezvous/client/rendezvous.hpp"
#include "rendezvous/peer/peer_info.hpp"

namespace xrun::standalone {
namespace {

constexpr Duration time_for_server_to_answer = 5s;

// Processes are on one node only if they share a kernel and a network namespace.
std::string this_machine() {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return fmt::format("{} {}", trim(read_file("/proc/sys/kernel/random/boot_id", 64).value_or("")),
                     network.st_ino);
}

bool becomes_ready(pollfd socket, Duration timeout) {
  return wait_interruptibly(timeout, [&](Duration slice) {
    return poll(&socket, 1, static_cast<int>(slice.count())) > 0;
  });
}

// On another thread, since the resolver keeps no deadline of ours.
std::future<Resolution> begin_to_resolve(const std::string& host, BackgroundThread& thread) {
  const auto promise = std::make_shared<std::promise<Resolution>>();
  std::future<Resolution> result = promise->get_future();
  if (const std::optional<IpAddress> numeric = IpAddress::parse(host)) {
    promise->set_value({{*numeric}});
  } else {
    thread.run([promise, host] { promise->set_value(resolve(host)); });
  }
  return result;
}

}  // namespace

ClientOptions ClientOptions::read(const Environment& environment) {
  ClientOptions options;
  options.address = trim(lookup(environment, server_variable).value_or(""));
  options.endpoint = Endpoint::parse(options.address, false);
  options.key_file = lookup(environment, key_file_variable).value_or("");
  if (options.key_file.empty()) {
    throw std::invalid_argument(fmt::format("xrun-rendezvous at {} needs a key file; set {}",
                                            options.address, key_file_variable));
  }
  const std::string text(trim(lookup(environment, rank_variable).value_or("")));
  const std::optional<int> rank = text.empty() ? any_rank : parse_int(text, 0, max_ranks - 1);
  if (!rank) {
    throw std::invalid_argument(
        fmt::format("{} takes 0 to {}, not {}", rank_variable, max_ranks - 1, quote(text)));
  }
  options.rank = *rank;
  return options;
}

ServerSession::ServerSession(ClientOptions options, Duration timeout, std::string_view call)
    : options_(std::move(options)),
      server_("xrun-rendezvous at " + options_.address),
      timeout_(timeout),
      call_(call) {}

void ServerSession::obtain_rank() {
  Deadline deadline(timeout_);
  std::optional<std::string> key;
  for (Duration pause = 5ms;; pause = std::min(2 * pause, 2 * init_slice)) {
    if (!key) key = read_key(options_.key_file);
    const std::optional<std::string> problem =
        key ? try_to_request(*key, deadline)
            : fmt::format("the key file {} does not exist", quote(options_.key_file));
    if (!problem) break;
    channel_.reset();
    keep_waiting(deadline, *problem);
    sleep_interruptibly(deadline.left_up_to(pause));
  }
  assignment_ = decode<RankAssignment>(await_others(deadline));
}

void ServerSession::keep_waiting(Deadline& deadline, const std::string& problem) const {
  const WaitReport wait{.awaited = fmt::format("{} ({})", server_, problem),
                        .waited = init_warning_time};
  if (deadline.has_expired()) throw Aborted(AbortCause::deadline, peer::gave_up(wait, timeout_));
  if (deadline.should_warn()) peer::tell_user(wait.as_warning());
}

// These two return what may be better next time, or nothing once the request is made.
std::optional<std::string> ServerSession::try_to_request(const std::string& key,
                                                         Deadline& deadline) {
  BackgroundThread thread;
  std::future<Resolution> future = begin_to_resolve(options_.endpoint.host, thread);
  while (future.wait_for(interruption_slice) != std::future_status::ready) {
    check_for_interruption();
    keep_waiting(deadline, "its name has not been resolved");
  }
  const auto [addresses, unresolved] = future.get();
  std::vector<std::string> problems;
  for (const IpAddress& address : addresses) {
    const std::optional<std::string> problem = request_at(
        address, key, std::max<Duration>(deadline.left_up_to(time_for_server_to_answer), 1s));
    if (!problem) return std::nullopt;
    const bool goes_without_saying = address.text() == options_.endpoint.host;
    problems.push_back(goes_without_saying ? *problem : address.text() + ": " + *problem);
  }
  return addresses.empty() ? unresolved : join(problems, "; ");
}

std::optional<std::string> ServerSession::request_at(const IpAddress& address,
                                                     const std::string& key, Duration timeout) {
  Fd socket = begin_connect_tcp(address, options_.endpoint.port);
  if (!socket) return errno_text(errno);
  if (!becomes_ready({socket.get(), POLLOUT, 0}, timeout)) return errno_text(ETIMEDOUT);
  if (const int error = connect_result(socket.get())) return errno_text(error);
  keep_alive(socket.get());
  channel_.emplace(std::move(socket));
  try {
    std::optional<Frame> frame = receive(timeout);
    if (!frame) return "it does not answer";
    const auto [protocol, nonce] = decode<Challenge>(*frame);
    if (protocol != protocol_version) {
      fail("version mismatch: libxrun speaks protocol {} but {} speaks {}", protocol_version,
           server_, protocol);
    }
    const std::string own_nonce = random_bytes(nonce_bytes);
    channel_->send(
        encode(RankRequest{own_nonce, prove_key(key, "rank", nonce, own_nonce), options_.rank,
                           this_host_name(), this_machine(), getpid(), call_}));
    // The request may have been taken, and to hang up now would fail the other ranks.
    frame = receive(timeout_ > 0s ? timeout_ : 24h);
    if (!frame) return "it does not answer";
    if (frame->type == Refusal::type ||
        !is_same_secret(decode<ServersProof>(*frame).proof,
                        prove_key(key, "server", nonce, own_nonce))) {
      fail("{} has another key than the one in {}", server_, quote(options_.key_file));
    }
  } catch (const ProtocolError&) {
    fail("what answers at {} is not xrun-rendezvous", options_.address);
  }
  return std::nullopt;
}

// What a rank sends is small, so even a stopped server cannot make a send block.
std::string ServerSession::fence(const ServerFence& own) {
  channel_->send(encode(own));
  Deadline deadline(timeout_);
  return decode<ServerFence>(await_others(deadline)).info;
}

// Only the server knows who is missing, so it words the warning and the failure.
Frame ServerSession::await_others(Deadline& deadline) {
  for (bool has_given_up = false;;) {
    std::optional<Frame> frame =
        receive(has_given_up ? time_for_server_to_answer : deadline.left_up_to(init_slice));
    if (!frame) {
      if (!channel_->is_open()) fail("{} ended before all ranks had met", server_);
      if (has_given_up) {
        throw Aborted(AbortCause::deadline,
                      peer::gave_up({server_, WaitReport::Until::it_answers}, timeout_));
      }
      has_given_up = deadline.has_expired();
      if (has_given_up || deadline.should_warn()) {
        channel_->send(
            encode(WaitTimeout{has_given_up ? timeout_ : init_warning_time, has_given_up}));
      }
    } else if (frame->type == Notice::type) {
      peer::tell_user(decode<Notice>(*frame).text);
    } else if (frame->type == Refusal::type) {
      fail("{} refused this process: {}", server_, decode<Refusal>(*frame).reason);
    } else if (frame->type == Abort::type) {
      const auto abort = decode<Abort>(*frame);
      throw Aborted(abort.cause, abort.reason);
    } else {
      return std::move(*frame);
    }
  }
}

// Nothing if the time passes or the connection has closed.
std::optional<Frame> ServerSession::receive(Duration timeout) {
  std::optional<Frame> frame;
  wait_interruptibly(timeout, [&](Duration slice) {
    frame = channel_->receive(slice);
    return frame || !channel_->is_open();
  });
  return frame;
}

void ServerSession::give_up(AbortCause cause, const std::string& what_happened) {
  if (channel_) channel_->send(encode(Abort{.cause = cause, .reason = what_happened}));
  channel_.reset();
}

void ServerSession::close() {
  if (channel_) channel_->close_own_copy();
}

}  // namespace xrun::standalone
