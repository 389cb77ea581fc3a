// Between a rank and xrun-rendezvous. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/store_messages.hpp"

namespace xrun::standalone {

inline constexpr size_t nonce_bytes = 16;
inline constexpr int any_rank = -1;

struct Challenge {
  static constexpr MessageType type = MessageType::challenge;
  int protocol = protocol_version;
  std::string nonce;

  static auto fields(auto& m) { return std::tie(m.protocol, m.nonce); }
};

struct RankRequest {
  static constexpr MessageType type = MessageType::rank_request;
  std::string nonce;
  std::string proof;
  int rank = any_rank;
  std::string host;
  std::string machine;  // tells apart hosts of one name
  int process = 0;
  std::string call;

  static auto fields(auto& m) {
    return std::tie(m.nonce, m.proof, m.rank, m.host, m.machine, m.process, m.call);
  }
};

struct ServersProof {
  static constexpr MessageType type = MessageType::servers_proof;
  std::string proof;

  static auto fields(auto& m) { return std::tie(m.proof); }
};

// Sent when all have come.
struct RankAssignment {
  static constexpr MessageType type = MessageType::rank_assignment;
  int rank = 0;
  int size = 0;
  std::string host;
  bool is_on_one_node = false;

  static auto fields(auto& m) { return std::tie(m.rank, m.size, m.host, m.is_on_one_node); }
};

// A fence at the server. Once every rank has sent one, each gets rank 0's.
struct ServerFence {
  static constexpr MessageType type = MessageType::server_fence;
  std::string info;
  bool is_last = false;

  static auto fields(auto& m) { return std::tie(m.info, m.is_last); }
};

// Answered by a Notice if nobody else has warned, or by an Abort to all if the rank gives up.
struct WaitTimeout {
  static constexpr MessageType type = MessageType::wait_timeout;
  Duration waited{};
  bool gives_up = false;

  static auto fields(auto& m) { return std::tie(m.waited, m.gives_up); }
};

}  // namespace xrun::standalone
