// From findings to the report. Nothing here has a socket or a clock.
#pragma once

#include "launcher/doctor/examination.hpp"
#include "launcher/plan/plan.hpp"

namespace xrun::doctor {

enum class Verdict { ok, warning, failure };

// One finding, and all the nodes that it holds for. With none, it is about the job.
struct Check {
  Verdict verdict = Verdict::ok;
  std::string topic;
  std::string message;
  std::string remedy;
  std::vector<int> nodes;
};

struct Timing {
  int64_t bytes = 0;
  double seconds = 0;
  double smallest_seconds = 0;  // for one element
};

// Of the "host allreduce" or the "GPU allreduce", if that gave the right sums.
std::optional<Timing> timing_of(const Examination& found, std::string_view key);

std::vector<Check> diagnose(const Plan& plan, const Examination& found);
bool job_can_run(const std::vector<Check>& checks);

// "gpu[01-16,20], login". The nodes ascend.
std::string fold_hosts(const Plan& plan, const std::vector<int>& nodes);

std::string as_text(const Plan& plan, const std::vector<Check>& checks);
std::string as_json(const Plan& plan, const Examination& found, const std::vector<Check>& checks);

}  // namespace xrun::doctor
