#include "rendezvous/standalone/server.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/net/secret.hpp"
#include "common/os/background_thread.hpp"
#include "common/os/process.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"
#include "rendezvous/standalone/access.hpp"

namespace xrun::standalone {
namespace {

// A rank that is dropped for these calls again.
constexpr size_t most_strangers = 256;
constexpr size_t most_bytes_from_stranger = 4096;
constexpr Duration time_to_prove_key = 10s;
constexpr Duration time_to_prove_key_when_full = 1s;
constexpr int spare_descriptors = 16;

void check_ranks(int ranks) {
  if (ranks < 1 || ranks > max_ranks) {
    throw std::invalid_argument(fmt::format("a world has 1 to {} ranks, not {}", max_ranks, ranks));
  }
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < rlim_t(ranks) + spare_descriptors) {
    fail("{} need {} open files, but the limit is {} (see ulimit -n)", count_of(ranks, "rank"),
         ranks + spare_descriptors, files.rlim_cur);
  }
}

// Nothing stands for all.
std::optional<IpAddress> address_to_listen_on(const std::string& host) {
  if (host.empty()) return std::nullopt;
  if (const std::optional<IpAddress> numeric = IpAddress::parse(host)) return numeric;
  const auto [addresses, problem] = resolve(host);
  if (addresses.empty()) fail("cannot find the address of {}: {}", quote(host), problem);
  if (to_lower(host) == "localhost") return addresses.front();
  // Many hosts know their own name as 127.0.1.1, where no other would find them.
  const auto outside = std::ranges::find_if_not(addresses, &IpAddress::is_loopback);
  return outside == addresses.end() ? std::nullopt : std::optional(*outside);
}

Fd listen_at(const std::string& text) {
  const Endpoint endpoint = Endpoint::parse(text, true);
  const std::optional<IpAddress> address = address_to_listen_on(endpoint.host);
  Fd listener = try_listen_tcp(address, {endpoint.port, endpoint.port});
  if (!listener) fail("cannot listen on {}: {}", trim(text), errno_text(errno));
  return listener;
}

std::string address_of_caller(int socket) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size);
  const std::optional<IpAddress> address = IpAddress::from(reinterpret_cast<sockaddr*>(&peer));
  return address ? address->text() : "an unknown address";
}

}  // namespace

Server::Server(ServerOptions options)
    : options_(std::move(options)),
      assigner_(options_.ranks,
                {[this](RankAssigner::Id id, const Frame& frame) { callers_.at(id).send(frame); },
                 options_.log}) {
  check_ranks(options_.ranks);
  prove_key("any", "", "", "");  // so that a missing OpenSSL shows now
  listener_ = listen_at(options_.address);
  port_ = local_port(listener_.get());
  key_ = read_or_make_key(options_.key_file);
}

void Server::Caller::send(const Frame& frame) {
  channel.queue(frame);
  channel.flush();
}

bool Server::serve(int stop) {
  constexpr int pause_when_full = 50;
  constexpr int pause_with_strangers = 1000;
  for (bool can_accept = true; !options_.ends_with_first_world || !assigner_.outcome();) {
    std::vector<pollfd> sockets;
    sockets.reserve(callers_.size() + 2);
    for (const auto& [id, caller] : callers_) sockets.push_back(caller.channel.interest());
    sockets.push_back({can_accept ? listener_.get() : -1, POLLIN, 0});
    sockets.push_back({stop, POLLIN, 0});
    const int pause = strangers_ > 0 ? pause_with_strangers : -1;
    if (poll(sockets.data(), sockets.size(), can_accept ? pause : pause_when_full) < 0) continue;
    if (sockets.back().revents != 0) break;
    attend_ready_callers(sockets);
    can_accept = accept_callers();
  }
  // A forked child may have copies.
  shutdown(listener_.get(), SHUT_RDWR);
  for (auto& [id, caller] : callers_) caller.channel.hang_up();
  return assigner_.outcome().value_or(false);
}

// In the order of their coming, so that a program's end is seen before its successor's request.
void Server::attend_ready_callers(const std::vector<pollfd>& sockets) {
  const Clock::time_point too_long_ago =
      Clock::now() -
      (strangers_ < most_strangers ? time_to_prove_key : time_to_prove_key_when_full);
  auto socket = sockets.begin();
  for (auto each = callers_.begin(); each != callers_.end();) {
    auto& [id, caller] = *each;
    const bool is_alive = socket++->revents == 0 || attend(id, caller);
    if (is_alive && (caller.is_admitted || caller.came > too_long_ago)) {
      ++each;
      continue;
    }
    if (!caller.is_admitted) --strangers_;
    assigner_.closed(id);
    caller.channel.hang_up();
    each = callers_.erase(each);
  }
}

// False if it is to be dropped.
bool Server::attend(RankAssigner::Id id, Caller& caller) {
  caller.channel.advance();
  if (!caller.channel.is_open()) return false;
  try {
    while (const std::optional<Frame> frame = caller.channel.next()) {
      if (caller.is_admitted) {
        assigner_.receive(id, *frame);
      } else if (!admit(id, caller, decode<RankRequest>(*frame))) {
        return false;
      }
    }
  } catch (const ProtocolError&) {
    return false;
  }
  return caller.is_admitted || caller.channel.bytes_received() <= most_bytes_from_stranger;
}

bool Server::admit(RankAssigner::Id id, Caller& caller, RankRequest request) {
  if (request.nonce.size() != nonce_bytes ||
      !is_same_secret(request.proof, prove_key(key_, "rank", caller.nonce, request.nonce))) {
    options_.log(fmt::format("refused a caller at {}: it has another key",
                             address_of_caller(caller.channel.interest().fd)));
    caller.send(encode(Refusal{}));
    return false;
  }
  caller.send(encode(ServersProof{prove_key(key_, "server", caller.nonce, request.nonce)}));
  caller.is_admitted = assigner_.add(id, std::move(request));
  if (caller.is_admitted) --strangers_;
  return caller.is_admitted;
}

// False if there is no room for more just now.
bool Server::accept_callers() {
  while (strangers_ < most_strangers) {
    Fd socket = accept_connection(listener_.get());
    if (!socket) return errno == EAGAIN;
    keep_alive(socket.get());
    Caller caller{Channel(std::move(socket)), random_bytes(nonce_bytes)};
    caller.send(encode(Challenge{.nonce = caller.nonce}));
    callers_.emplace(++last_id_, std::move(caller));
    ++strangers_;
  }
  return false;
}

ServerThread::ServerThread(ServerOptions options)
    : server_(std::make_unique<Server>(std::move(options))) {
  thread_ = std::make_unique<std::thread>(start_thread([this] {
    try {
      server_->serve(stop_.read_end.get());
    } catch (const std::exception& error) {
      write_all(STDERR_FILENO, fmt::format("xrun-rendezvous: {}\n", error.what()));
    }
  }));
}

ServerThread::~ServerThread() {
  if (getpid() != process_) {  // the thread is the parent's, and was caught in mid-stride
    std::ignore = thread_.release();
    std::ignore = server_.release();
    return;
  }
  write_all(stop_.write_end.get(), "x");
  thread_->join();
}

}  // namespace xrun::standalone
