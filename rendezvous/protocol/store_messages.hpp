// The fenced store: between a rank and its agent, and along the tree. See docs/protocol.md.
#pragma once

#include <climits>
#include <compare>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/rank_map.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

inline constexpr std::string_view agent_socket_variable = "XRUN_AGENT_SOCKET";

using Entries = std::map<std::string, std::string, std::less<>>;

// A rank's n-th connection belongs to generation n, which has its own keys and fences.
struct Scope {
  int attempt = 0;
  int generation = 0;

  // The keys of Horovod's store, which no rank's connection ever joins.
  static Scope of_horovod(int attempt) { return {attempt, INT_MAX}; }
  bool is_horovods() const { return generation == INT_MAX; }

  // MPI's worlds are counted apart from libxrun's, from -1 down.
  static Scope of_mpi(int attempt, int world) { return {attempt, -1 - world}; }
  bool is_mpi() const { return generation < 0; }
  int mpi_world() const { return -1 - generation; }

  auto operator<=>(const Scope&) const = default;
  static auto fields(auto& m) { return std::tie(m.attempt, m.generation); }
};

struct FenceId {
  Scope scope;
  int sequence = 0;

  auto operator<=>(const FenceId&) const = default;
  static auto fields(auto& m) { return std::tie(m.scope, m.sequence); }
};

// As far as the rendezvous knows. It is unknown if the agent does not answer.
enum class RankPhase : uint8_t {
  starting,
  running,
  in_init,
  joined,
  in_fence,
  finalized,
  ended,
  unknown
};

// A node's proved address.
struct NodeAddress {
  std::string host;
  std::string interface;
  IpAddress address;
  std::vector<std::string> other_interfaces;  // proved too, and as fast

  static auto fields(auto& m) {
    return std::tie(m.host, m.interface, m.address, m.other_interfaces);
  }
};

struct Join {
  static constexpr MessageType type = MessageType::join;
  int protocol = protocol_version;
  int rank = 0;
  int attempt = 0;

  static auto fields(auto& m) { return std::tie(m.protocol, m.rank, m.attempt); }
};

struct Welcome {
  static constexpr MessageType type = MessageType::welcome;
  Scope scope;
  std::vector<RankMap::Block> rank_map;
  std::vector<NodeAddress> nodes;
  PortRange ports;
  bool cores_to_spare = false;
  Duration init_timeout{};
  Duration stall_timeout{};

  static auto fields(auto& m) {
    return std::tie(m.scope, m.rank_map, m.nodes, m.ports, m.cores_to_spare, m.init_timeout,
                    m.stall_timeout);
  }
};

struct Refusal {
  static constexpr MessageType type = MessageType::refusal;
  std::string reason;

  static auto fields(auto& m) { return std::tie(m.reason); }
};

struct Put {
  static constexpr MessageType type = MessageType::put;
  std::string key;
  std::string value;

  static auto fields(auto& m) { return std::tie(m.key, m.value); }
};

using Fence = EmptyMessage<MessageType::fence>;
using FenceDone = EmptyMessage<MessageType::fence_done>;

struct Get {
  static constexpr MessageType type = MessageType::get;
  std::string key;

  static auto fields(auto& m) { return std::tie(m.key); }
};

struct Value {
  static constexpr MessageType type = MessageType::value;
  std::optional<std::string> value;

  static auto fields(auto& m) { return std::tie(m.value); }
};

// From here on the rank's peers notice by themselves if it leaves.
using Ready = EmptyMessage<MessageType::ready>;

// own_deadline is one that the program set for itself, and may mean to get over.
// broken_connection is a peer_left whose culprit turned out to be still there.
// finalized is a peer_left whose culprit has itself said that it left only this communicator.
enum class AbortCause : uint8_t {
  requested,
  peer_left,
  mismatch,
  deadline,
  system,
  own_deadline,
  broken_connection,
  finalized
};

// Goes up to the root, which sends the first of each generation down to every rank.
struct Abort {
  static constexpr MessageType type = MessageType::abort;
  Scope scope;
  AbortCause cause{};
  int culprit = 0;
  std::string reason;
  std::optional<int> witness;   // the rank that reported it
  Cause origin = Cause::other;  // of the error behind it
  uint64_t group = 0;           // the id of the communicator that the witness was in

  static auto fields(auto& m) {
    return std::tie(m.scope, m.cause, m.culprit, m.reason, m.witness, m.origin, m.group);
  }
};

// The calls are worth a look: a rank has begun to record them, has waited long, or has left.
using CallAlarm = EmptyMessage<MessageType::call_alarm>;

// For the user's eyes. Of notices on one topic only the first is shown.
struct Notice {
  static constexpr MessageType type = MessageType::notice;
  // The root asks the agents before it says anything of the last two.
  enum class Kind : uint8_t {
    plain,
    slow_call,         // a rank has waited long; the topic is the call
    unreachable_peer,  // another rank's host has not answered for the heartbeat timeout
  };
  std::string topic;
  std::string text;
  Kind kind = Kind::plain;
  Cause cause = Cause::other;

  static auto fields(auto& m) { return std::tie(m.topic, m.text, m.kind, m.cause); }
};

template <MessageType Type>
struct FenceMessage {
  static constexpr MessageType type = Type;
  FenceId fence;

  static auto fields(auto& m) { return std::tie(m.fence); }
};
using FenceOpened = FenceMessage<MessageType::fence_opened>;
using AbsenceQuery = FenceMessage<MessageType::absence_query>;

template <MessageType Type>
struct FenceEntries {
  static constexpr MessageType type = Type;
  FenceId fence;
  Entries entries;

  static auto fields(auto& m) { return std::tie(m.fence, m.entries); }
};
using FenceArrival = FenceEntries<MessageType::fence_arrival>;
using FenceRelease = FenceEntries<MessageType::fence_release>;

struct Absent {
  static constexpr MessageType type = MessageType::absent;
  FenceId fence;
  std::vector<int> ranks;

  static auto fields(auto& m) { return std::tie(m.fence, m.ranks); }
};

}  // namespace xrun
