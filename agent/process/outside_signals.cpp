#include "agent/process/outside_signals.hpp"

#include "agent/process/guardian.hpp"
#include "scheduler_adapters/schedulers.hpp"

namespace xrun {
namespace {

// A scheduler does not reach all nodes at once.
constexpr Duration time_for_other_witnesses = 1s;
constexpr Duration time_for_late_witnesses = 3s;

}  // namespace

OutsideSignals::OutsideSignals(const EventLoop& loop, const Environment& environment,
                               bool has_member, Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      may_come_twice_(has_member || is_scheduler_task(environment)) {
  watches_.emplace_back(loop, SIGTSTP, [this] { handlers_.on_suspension(true); });
  watches_.emplace_back(loop, SIGCONT, [this] { continued(); });
  if (guardian_has_died()) loop.post(handlers_.on_guardian_death);
  if (!may_come_twice_) return;
  for (const int signal : {SIGUSR1, SIGUSR2}) {
    watches_.emplace_back(loop, signal, [this, signal] { sight(signal, Witness::agent); });
    watches_.emplace_back(loop, as_passed_on(signal),
                          [this, signal] { sight(signal, Witness::guardian); });
  }
}

void OutsideSignals::continued() const {
  if (guardian_has_died()) return handlers_.on_guardian_death();
  handlers_.on_suspension(false);
}

void OutsideSignals::from_launcher(int signal) {
  if (may_come_twice_ && (signal == SIGUSR1 || signal == SIGUSR2)) {
    return sight(signal, Witness::launcher);
  }
  handlers_.signal_ranks(signal);
}

void OutsideSignals::sight(int signal, Witness witness) {
  Sending& sending = sendings_.try_emplace(signal, loop_).first->second;
  const bool is_first = sending.witnesses.empty();
  const bool is_repeat = !sending.witnesses.insert(witness).second;
  if (!is_first && !(sending.settled && is_repeat)) return;
  sending.witnesses = {witness};
  sending.settled = false;
  sending.timer.start(time_for_other_witnesses, [this, signal] { settle(signal); });
}

void OutsideSignals::settle(int signal) {
  Sending& sending = sendings_.at(signal);
  sending.settled = true;
  sending.timer.start(time_for_late_witnesses, [this, signal] { sendings_.erase(signal); });
  // These two share neither name nor group, so what reached both went to every process.
  const bool ranks_have_it =
      sending.witnesses.contains(Witness::guardian) && sending.witnesses.contains(Witness::agent);
  if (!ranks_have_it) handlers_.signal_ranks(signal);
}

}  // namespace xrun
