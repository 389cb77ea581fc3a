#pragma once

#include <list>
#include <map>
#include <set>

#include "common/os/environment.hpp"
#include "common/os/event_loop.hpp"

namespace xrun {

// The signals that reach an agent without ending the job.
//
// A scheduler's SIGUSR1 or SIGUSR2 may go to the launcher, to each task (our guardian), to every
// process, or to several of those, as the site has set it up. The ranks are to get it once.
// The same holds if each node has an xrun, and all of them are signalled.
class OutsideSignals {
 public:
  struct Handlers {
    std::function<void(int signal)> signal_ranks;
    // Slurm sends SIGTSTP a moment before it stops a job, and SIGCONT afterwards.
    std::function<void(bool)> on_suspension;
    Callback on_guardian_death;
  };

  OutsideSignals(const EventLoop& loop, const Environment& environment, bool has_member,
                 Handlers handlers);

  void from_launcher(int signal);

 private:
  enum class Witness { launcher, guardian, agent };

  // The sightings of what was sent once.
  struct Sending {
    explicit Sending(const EventLoop& loop) : timer(loop) {}
    std::set<Witness> witnesses;
    bool settled = false;
    Timer timer;
  };

  void sight(int signal, Witness witness);
  void settle(int signal);
  void continued() const;

  EventLoop loop_;
  Handlers handlers_;
  bool may_come_twice_;
  std::list<SignalWatch> watches_;
  std::map<int, Sending> sendings_;
};

}  // namespace xrun
