// Collectives as ranks compare them and as their agent sees them.
#pragma once

#include <array>
#include <chrono>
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

// Which thread waits. The further down, the likelier it is that the program runs on meanwhile.
enum class Waiter : uint8_t { main_thread, other_thread, background };

// What one rank is doing on the communicators from one xrun_init. It lives in a memfd, which the
// agent finds among the rank's descriptors, so it can be read even if the rank is stopped or stuck.
// All ranks in it are the job's.
struct CallLog {
  static constexpr const char* file_name = "xrun-calls-3";  // changes with the layout
  static constexpr size_t recent_calls = 4;
  static constexpr size_t most_groups = 4096;
  static constexpr int none = -1;

  // The file goes on with `groups_used` of these. The first is the whole world's.
  struct Group {
    enum class State : uint32_t { free, open, closed };

    uint64_t id = 0;
    int32_t size = 0;
    State state = State::free;
    std::array<char, 72> name{};                   // "ranks 0,2"; empty for the whole world
    std::array<char, 48> order{};                  // "2,0"; empty if they ascend
    std::array<Signature, recent_calls> recent{};  // by sequence, wrapping round
    Signature last_message;
  };

  // One that has lasted for a while.
  struct Wait {
    // A follower waits for the group's queue, whose thread has a wait of its own.
    enum class State : uint8_t { free, waiting, following };

    Signature call;
    int64_t since = 0;  // in milliseconds on the steady clock
    int32_t group = 0;  // an index
    int32_t peer = 0;
    State state = State::free;
    Waiter waiter = Waiter::main_thread;
  };

  // Messages between this rank and another, on one communicator.
  struct Line {
    uint64_t group = 0;  // its id
    int32_t peer = 0;
    uint32_t sent = 0;            // counted when posted
    uint32_t received = 0;        // counted when all has arrived
    int32_t unwanted_tag = none;  // of the oldest that has arrived, and that no receive has taken
    uint8_t is_read = 0;          // a receive is open that makes the rank read from the peer

    static auto fields(auto& m) {
      return std::tie(m.group, m.peer, m.sent, m.received, m.unwanted_tag, m.is_read);
    }
  };

  std::array<char, 32> job_id{};
  int32_t rank = 0;
  int32_t generation = 0;
  uint32_t groups_used = 0;
  uint32_t lacks_groups = 0;  // some have found no room, or have made way for newer ones
  uint32_t latest = 0;        // twice the index of the last call's group, plus 1 for a message
  uint64_t calls = 0;
  uint64_t wait_clock = 0;  // see wait_clock.h

  // A standstill: for `standstill::time_to_prove`, no wait has begun or ended, no message has
  // moved, and every thread that is in no wait has slept where only another thread can wake it.
  uint32_t standstills_ended = 0;
  int64_t still_at = 0;       // when that was last found to hold, as in Wait; otherwise 0
  int32_t line_count = none;  // as `lines`, it holds only in a standstill
  std::array<Wait, 64> waits{};
  std::array<Line, 256> lines{};
};

namespace standstill {
// An agent believes a finding for this long.
inline constexpr std::chrono::milliseconds lifetime{1000};
// That, and the 2 s that a query may take. So each rank has made sure of its standstill when the
// others in the same answer were already in theirs.
inline constexpr std::chrono::milliseconds time_to_prove{3000};
}  // namespace standstill

}  // namespace xrun
