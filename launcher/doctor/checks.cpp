#include "launcher/doctor/checks.hpp"

#include <fmt/core.h>

#include "common/text/text.hpp"
#include "launcher/doctor/remedies.hpp"

namespace xrun::doctor {
namespace {

void check_versions(CheckList& checks) {
  std::map<int, std::string> versions;
  checks.for_each_host([&](int node, const Findings& findings) {
    if (const auto version = findings.last<XrunVersion>())
      versions[node] = "xrun: " + version->text;
  });
  checks.add_compared(Topic::versions, versions, "install the same version of xrun on every host");
  checks.add_probe(Topic::versions, Probe::system, "");
}

void check_libraries(CheckList& checks) {
  for (const Probe library :
       {Probe::cuda_driver, Probe::cuda_runtime, Probe::nccl, Probe::pmix, Probe::ucx}) {
    checks.add_probe(Topic::libraries, library, remedy_for_unlike_builds);
  }
}

}  // namespace

std::vector<Check> make_checks(const Plan& plan, const Examination& found) {
  CheckList checks(plan, found);
  checks.add({Verdict::ok, Topic::hosts,
              fmt::format("{} on {} from {}; scheduler: {}", count_of(plan.ranks.size(), "rank"),
                          count_of(plan.ranks.nodes(), "host"), plan.allocation.source,
                          plan.scheduler->traits.name)});
  check_starts(checks);
  check_versions(checks);
  check_network(checks);
  check_gpus(checks);
  check_libraries(checks);
  check_limits(checks);
  check_programs(checks);
  check_watch(checks);
  check_allreduce(checks);
  return checks.take();
}

bool job_can_run(const std::vector<Check>& checks) {
  return std::ranges::count(checks, Verdict::failure, &Check::verdict) == 0;
}

std::string limit_text(uint64_t limit) {
  return limit == unlimited ? "unlimited" : std::to_string(limit);
}

std::string size_text(uint64_t bytes) {
  if (bytes == unlimited) return "unlimited";
  if (bytes >> 20 == 0) return fmt::format("{} KiB", bytes >> 10);
  return bytes >> 30 < 10 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} GiB", bytes >> 30);
}

}  // namespace xrun::doctor
