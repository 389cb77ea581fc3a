#include "worker_lib/collectives/schedule_runner.hpp"

namespace xrun::worker {
namespace {

class PieceReducer final : public Consumer {
 public:
  PieceReducer(const Call& call, const char* own, char* out, bool own_goes_first)
      : call_(call), own_(own), out_(out), own_goes_first_(own_goes_first) {}

  void consume(size_t offset, const char* piece, size_t bytes) override {
    const void* sources[] = {own_ + offset, piece};
    if (!own_goes_first_) std::swap(sources[0], sources[1]);
    call_.kernel(out_ + offset, sources, 2, call_.elements_in(bytes), 1);
  }

 private:
  const Call& call_;
  const char* own_;
  char* out_;
  bool own_goes_first_;
};

}  // namespace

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
