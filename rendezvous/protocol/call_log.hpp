// Collectives as ranks compare them and as their agent sees them.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>

namespace xrun {

enum class Kind : uint8_t {
  barrier,
  allreduce,
  broadcast,
  allgather,
  reduce_scatter,
  gpu_start,
  reduce,
  allgatherv,
  alltoall,
  alltoallv,
  split,
  group,
  send,
  receive
};

inline bool is_message(Kind kind) { return kind == Kind::send || kind == Kind::receive; }
// Whether a signature's `root` is a rank.
inline bool names_a_rank(Kind kind) {
  return kind == Kind::broadcast || kind == Kind::reduce || is_message(kind);
}
inline bool reduces(Kind kind) {
  return kind == Kind::allreduce || kind == Kind::reduce_scatter || kind == Kind::reduce;
}

// What all ranks must agree on. These bytes open every message between them.
//
//   kind           sequence  count         root                     dtype and op
//   allgatherv               of all ranks  a digest of the counts
//   alltoallv                0
//   group                    bytes         a digest of the calls    how many calls
//   send, receive  the tag                 the other rank
struct Signature {
  static constexpr int any_rank = -2;
  // Added to the tag, for a receiver's answer to a large message on the GPU.
  static constexpr uint64_t go_ahead = uint64_t{1} << 32;

  uint64_t sequence = 0;  // from 1
  uint64_t count = 0;
  int32_t root = 0;
  Kind kind = Kind::barrier;
  uint8_t dtype = 6;  // XRUN_U8
  uint8_t op = 0;
  uint8_t on_gpu = 0;

  bool is_init() const { return sequence == 0 && kind == Kind::barrier; }
  int calls_in_group() const { return dtype | op << 8; }

  bool operator==(const Signature& other) const {
    return std::memcmp(this, &other, sizeof other) == 0;
  }
  static auto fields(auto& m) {
    return std::tie(m.sequence, m.count, m.root, m.kind, m.dtype, m.op, m.on_gpu);
  }
};
static_assert(sizeof(Signature) == 24 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

// "allreduce(1024 x f32, sum)"
std::string describe(const Signature& signature);
// "call 7, barrier"
std::string activity_of(const Signature& call);

// What one rank is doing on one communicator. It lives in a memfd, which the agent finds among the
// rank's descriptors, so it can be read even if the rank is stopped or stuck.
struct CallLog {
  static constexpr const char* file_name = "xrun-calls-1";
  static constexpr int nobody = -1;

  std::array<char, 32> job_id{};
  int32_t rank = 0;
  int32_t generation = 0;
  int32_t awaited = nobody;           // set once a wait has lasted for a while
  std::array<Signature, 4> recent{};  // by sequence, wrapping round
};

}  // namespace xrun
