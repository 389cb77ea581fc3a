#pragma once

#include "worker_lib/collectives/inbox_reducer.hpp"
#include "worker_lib/collectives/schedule_runner.hpp"
#include "worker_lib/collectives/tuning.hpp"
#include "worker_lib/transport/interface/transport.hpp"

namespace xrun::worker {

// Collectives across nodes: ranks combine in shared memory, the nodes' leaders exchange messages,
// and all copy the result out. Large buffers go through those stages a segment at a time.
class ManyNodes : public Collectives {
 public:
  // How many segments of the slots' common memory the pipeline needs.
  static constexpr size_t stages = 3;

  ManyNodes(Transport& transport, const Tuning& tuning);

  void run(const Call& call) override;

 private:
  // Each is given the segment's place in the call's buffer, and the shared memory that holds it.
  struct Pipeline {
    size_t bytes = 0;
    size_t piece = 0;
    std::function<void(Span)> copy_in;
    std::function<void(Span, char* stage)> assemble;
    std::function<Schedule(Span)> schedule;
    std::function<void(Span, const char* stage)> copy_out;
  };

  bool is_leader() const { return slots_.me() == 0; }
  void eager_allreduce(const Call& call);
  void run_as_eager_allreduce(const Call& call, size_t bytes);
  void run_doubling(const Call& call, size_t bytes, const char* in, char* out);
  void exchange_signatures(const Call& call);
  void run_pipeline(const Call& call, const Pipeline& pipeline);
  void allreduce_alone(const Call& call);
  void allreduce(const Call& call);
  void broadcast(const Call& call);
  void allgather(const Call& call);
  void reduce_scatter(const Call& call);

  Pattern chain_or_tree(size_t bytes) const;
  Span share_to_reduce(size_t bytes) const;
  Boundaries node_boundaries(size_t bytes_per_rank) const;
  size_t own_position() const;

  const RankMap& map_;
  int rank_;
  int node_;
  SharedSlots& slots_;
  InboxReducer inboxes_;
  ScheduleRunner runner_;
  Tuning tuning_;
  ScheduleBuilder schedules_;
  Schedule doubling_;
  std::vector<char> padded_;
};

}  // namespace xrun::worker
