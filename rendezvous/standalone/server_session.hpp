#pragma once

#include "rendezvous/client/channel.hpp"
#include "rendezvous/client/deadline.hpp"
#include "rendezvous/peer/discovery.hpp"
#include "rendezvous/standalone/access.hpp"
#include "rendezvous/standalone/messages.hpp"

namespace xrun::standalone {

// What the variables say.
struct ClientOptions {
  // Throws std::invalid_argument.
  static ClientOptions read(const Environment& environment);

  std::string address;
  Endpoint endpoint;
  std::string key_file;
  int rank = any_rank;
};

// A rank's connection to xrun-rendezvous. The rank is held for as long as it stays open.
class ServerSession final : public peer::Discovery {
 public:
  // `call` is the function of libxrun in which the ranks meet.
  ServerSession(ClientOptions options, Duration timeout, std::string_view call);

  // Waits for the key file, the server and all ranks.
  void obtain_rank();
  // Tells those who still wait. `what_happened` follows this rank's name.
  void give_up(AbortCause cause, const std::string& what_happened);
  // For a forked child.
  void close();

  int rank() const override { return assignment_.rank; }
  int size() const override { return assignment_.size; }
  bool is_on_one_node() const override { return assignment_.is_on_one_node; }
  const std::string& host() const override { return assignment_.host; }
  std::string host_of(int some_rank) const override { return some_rank == rank() ? host() : ""; }
  void publish(std::string info) override { fence({std::move(info)}); }
  std::string fetch() override { return fence({}); }
  void confirm() override { fence({.is_last = true}); }

 private:
  std::optional<std::string> try_to_request(const std::string& key, Deadline& deadline);
  std::optional<std::string> request_at(const IpAddress& address, const std::string& key,
                                        Duration timeout);
  void keep_waiting(Deadline& deadline, const std::string& problem) const;
  std::string fence(const ServerFence& own);
  Frame await_others(Deadline& deadline);
  std::optional<Frame> receive(Duration timeout);

  ClientOptions options_;
  std::string server_;  // its name in messages
  Duration timeout_;
  std::string call_;
  std::optional<Channel> channel_;
  RankAssignment assignment_;
};

}  // namespace xrun::standalone
