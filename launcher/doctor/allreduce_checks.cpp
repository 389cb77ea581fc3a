// What came of the job that the sound hosts ran together.
#include <fmt/core.h>

#include "common/text/text.hpp"
#include "launcher/doctor/checks.hpp"
#include "launcher/doctor/remedies.hpp"

namespace xrun::doctor {
namespace {

void add_timing(CheckList& checks, Timing::Kind memory) {
  const std::optional<Timing> timing = checks.found().timing(memory);
  if (!timing) return;
  const std::vector<int>& nodes = checks.found().allreduce_nodes;
  int ranks = 0;
  for (const int node : nodes) ranks += checks.plan().ranks.local_size(node);
  const std::string message = fmt::format(
      "{} memory, {}: right sums; {} at {:.3g} GB/s, 4 bytes in {:.0f} us",
      memory == Timing::Kind::host ? "host" : "GPU", count_of(ranks, "rank"),
      size_text(timing->bytes), timing->bytes_per_second() / 1e9, timing->latency_seconds() * 1e6);
  checks.add({Verdict::ok, Topic::allreduce, message, "", nodes});
}

}  // namespace

void check_allreduce(CheckList& checks) {
  const Examination& found = checks.found();
  const std::vector<int>& nodes = found.allreduce_nodes;
  if (nodes.empty()) return;
  add_timing(checks, Timing::Kind::host);
  const std::vector<GpuReport> report = found.hosts[nodes[0]].findings.all<GpuReport>();
  if (!report.empty()) checks.add({Verdict::ok, Topic::allreduce, report[0].line, "", nodes});
  add_timing(checks, Timing::Kind::gpu);

  const JobOutcome& job = found.allreduce_job;
  if (job.failed || !found.timing(Timing::Kind::host)) {
    const Diagnostic failure = job.failed
                                   ? Diagnostic(job.text(), job.cause())
                                   : Diagnostic("ended without a report", Cause::wrong_program);
    return checks.add(
        {Verdict::failure, Topic::allreduce, failure.text, remedy_for(failure.cause), nodes});
  }
  const auto has_gpus = [&](int node) {
    const auto gpus = found.hosts[node].findings.last<GpuCount>(GpuCount::Kind::in_cuda);
    return gpus && gpus->count > 0;
  };
  if (report.empty() && std::ranges::any_of(nodes, has_gpus)) {
    checks.add({Verdict::ok, Topic::allreduce,
                "GPU memory was not tried, as not every rank was given a working GPU"});
  }
  const bool gpu_fault_is_listed = std::ranges::any_of(nodes, [&](int node) {
    return found.hosts[node].findings.has<GpuFault>(GpuFault::Kind::beside_job);
  });
  for (const Diagnostic& notice : job.messages) {
    if (notice.cause == Cause::gpu_fault && gpu_fault_is_listed) continue;
    checks.add({Verdict::warning, Topic::job, notice.text, remedy_for(notice.cause)});
  }
}

}  // namespace xrun::doctor
