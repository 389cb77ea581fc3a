#pragma once

#include "scheduler_adapters/interface/job_standing.hpp"

namespace xrun {

// What the launcher saw of one run of the scheduler's job.
struct RunHistory {
  enum class Ranks {
    not_warned,
    ended_by_themselves,  // they were already ending when the warning was due
    warned,               // by the checkpoint signal, or by being stopped
  };

  Ranks ranks = Ranks::not_warned;
  int fatal_signal = 0;   // the checkpoint signal, if it killed a rank of the first attempt
  int ending_signal = 0;  // the first that told xrun to end
};

struct RequeueVerdict {
  bool requeues = false;
  std::string text;  // why, or why not. Empty where that goes without saying.
};

// Whether a job that has --requeue runs again.
RequeueVerdict decide_on_requeue(const RunHistory& run, const JobStanding& standing,
                                 int most_requeues);

}  // namespace xrun
