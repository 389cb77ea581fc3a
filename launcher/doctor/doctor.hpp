#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun {

struct DoctorReport {
  std::string text;  // JSON, if the options ask for it
  bool job_can_run = false;
};

// Examines the plan's hosts with jobs in child processes. The caller must have no other threads.
DoctorReport run_doctor(const Options& options, const Plan& plan, const Environment& environment);

}  // namespace xrun
