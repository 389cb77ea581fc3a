#pragma once

#include "worker_lib/core/call.hpp"
#include "worker_lib/transport/interface/transport.hpp"

namespace xrun::worker {

// Even and uneven alltoalls. Blocks cross a node in shared memory, and go to other nodes straight
// from rank to rank, since passing them through the leaders would save no bytes.
class AllToAll {
 public:
  // `others` carries the other kinds of call.
  AllToAll(Transport& transport, Collectives& others) : transport_(transport), others_(others) {}

  void run(const Call& call);
  // What an uneven one begins with. Gives the longest block of any rank.
  size_t compare_counts(const Call& call);

 private:
  void compare_signatures(const Call& call);
  void exchange(const Call& call, size_t longest);
  void exchange_on_node(const Call& call, size_t longest);
  void exchange_between_nodes(const Call& call);

  Transport& transport_;
  Collectives& others_;
};

}  // namespace xrun::worker
