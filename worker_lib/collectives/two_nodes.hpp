#pragma once

#include <span>
#include <string_view>

#include "worker_lib/collectives/tuning.hpp"
#include "worker_lib/core/call.hpp"
#include "worker_lib/transport/interface/transport.hpp"

namespace xrun::worker {

// Collectives of two ranks that share no memory. Each call begins with a message both ways, so the
// signatures need no exchange of their own, and data goes straight from and to the caller's
// buffers.
class TwoNodes : public Collectives {
 public:
  TwoNodes(Transport& transport, const Tuning& tuning)
      : network_(transport.network()), me_(transport.rank()), peer_(1 - me_), tuning_(tuning) {}

  void run(const Call& call) override;

 private:
  void allreduce_in_halves(const Call& call);
  void reduce_scatter(const Call& call);
  void allgather(const Call& call);
  void swap_and_reduce(const Call& call, std::string_view sent, const char* own,
                       std::span<char> totals);

  PointToPoint& network_;
  int me_;
  int peer_;
  Tuning tuning_;
};

}  // namespace xrun::worker
