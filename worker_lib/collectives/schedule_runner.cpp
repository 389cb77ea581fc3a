#include "worker_lib/collectives/schedule_runner.hpp"

#include "worker_lib/collectives/piece_reducer.hpp"

namespace xrun::worker {

void ScheduleRunner::run(const Schedule& schedule, const Call& call, const char* in,
                         char* out) const {
  const auto leader_of = [this](int node) {
    return node == nobody ? nobody : map_.ranks_on(node)[0];
  };
  for (const Transfer& transfer : schedule) {
    const char* source = (transfer.sends_input ? in : out) + transfer.sent.begin;
    const char* own = (transfer.reduces_with_input ? in : out) + transfer.received.begin;
    char* target = out + transfer.received.begin;
    // Two nodes that reduce the same bytes must do so in the same order.
    PieceReducer reducer(call, own, target, node_ < transfer.from);
    network_.send_receive({leader_of(transfer.to), source, transfer.sent.size()},
                          {leader_of(transfer.from), target, transfer.received.size(),
                           transfer.reduces ? &reducer : nullptr});
  }
}

}  // namespace xrun::worker
