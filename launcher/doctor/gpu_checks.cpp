// What CUDA's and NVML's accounts of a host's GPUs mean for the job.
#include <fmt/core.h>

#include "common/text/text.hpp"
#include "launcher/doctor/checks.hpp"

namespace xrun::doctor {
namespace {

// "GPU 2 is", "GPUs 0-3 are".
std::string gpus_are(const std::vector<ComputeMode>& modes) {
  std::set<int> numbers;
  for (const ComputeMode& mode : modes) numbers.insert(mode.gpu);
  const std::string folded = fold_numbers({numbers.begin(), numbers.end()});
  return numbers.size() == 1 ? "GPU " + folded + " is" : "GPUs " + folded + " are";
}

// xrun deals out `wanted` GPUs to the host's ranks, or 0 if it leaves them alone.
std::vector<Check> health_checks(const Findings& findings, int wanted) {
  using enum Verdict;
  using Kind = GpuFault::Kind;
  std::vector<Check> checks;
  const auto add_each = [&](Kind kind, Verdict verdict, const std::string& remedy = "") {
    for (const GpuFault& fault : findings.all<GpuFault>(kind)) {
      checks.push_back({verdict, Topic::gpus, fault.text, remedy.empty() ? fault.remedy : remedy});
    }
  };
  const int gpus = findings.last<GpuCount>(GpuCount::Kind::in_nvml).value_or(GpuCount{}).count;
  const Verdict if_all_are_needed = wanted > 0 && wanted >= gpus ? failure : warning;
  add_each(Kind::of_job, wanted > 0 ? failure : warning);
  add_each(Kind::beside_job, warning);
  add_each(Kind::down, if_all_are_needed, "have that GPU reset, or leave it or the host out");
  add_each(Kind::ecc_errors, warning,
           "its memory may be failing; have it reset or replaced, or leave it or the host out");
  add_each(Kind::in_use, warning,
           "see with nvidia-smi whose work that is; the job would share its memory and time");
  if (const auto modes = findings.all<ComputeMode>(ComputeMode::Kind::prohibited); !modes.empty()) {
    checks.push_back({if_all_are_needed, Topic::gpus,
                      gpus_are(modes) + " in prohibited mode, where no process can compute",
                      "leave that out of CUDA_VISIBLE_DEVICES, or have the mode changed with "
                      "nvidia-smi -c DEFAULT"});
  }
  if (checks.empty() && gpus > 0) {
    checks.push_back({ok, Topic::gpus,
                      "NVML reports no failure, uncorrected ECC error or other process on " +
                          count_of(gpus, "GPU")});
  }
  if (const auto modes = findings.all<ComputeMode>(ComputeMode::Kind::exclusive); !modes.empty()) {
    // No more than a warning, since MPS lets processes share such a GPU.
    const bool is_shared = wanted > gpus || findings.has<GpuFault>(Kind::in_use);
    checks.push_back({is_shared ? warning : ok, Topic::gpus,
                      gpus_are(modes) + " in exclusive mode, which admits one process to a GPU",
                      is_shared ? "give each rank a free GPU of its own, or run under MPS" : ""});
  }
  return checks;
}

void check_cuda(CheckList& checks, int node, const Findings& findings) {
  const auto given = findings.last<GpuCount>(GpuCount::Kind::given_to_job);
  const auto found = findings.last<GpuCount>(GpuCount::Kind::in_cuda);
  if (given && found && found->count < given->count) {
    checks.add(
        node, {Verdict::warning, Topic::gpus,
               fmt::format("the job was given {}, but CUDA finds {}", count_of(given->count, "GPU"),
                           found->count),
               "install the NVIDIA driver there, or put its libcuda.so.1 in LD_LIBRARY_PATH; "
               "check CUDA_VISIBLE_DEVICES against nvidia-smi -L"});
  }
  const std::optional<PeerAccess> access = findings.last<PeerAccess>();
  if (!access) return;
  if (access->lacking) {
    checks.add(node,
               {Verdict::warning, Topic::gpus, "no peer access between GPUs " + *access->lacking,
                "ask for GPUs that nvidia-smi topo -p2p r shows as OK; between the "
                "others data goes through host memory"});
  } else {
    checks.add(node, {Verdict::ok, Topic::gpus, "peer access between all GPUs"});
  }
}

}  // namespace

void check_gpus(CheckList& checks) {
  const Plan& plan = checks.plan();
  // A scheduler often grants unequal numbers.
  checks.add_probe(
      Topic::gpus, Probe::gpus,
      plan.scheduler == Scheduler::none
          ? "see with nvidia-smi whether a GPU has failed there, or choose hosts with equal GPUs"
          : "");
  checks.add_probe_failures(Topic::gpus, Probe::nvml);
  const int each = plan.launch.gpu_binding == GpuBinding::none ? 0 : plan.launch.gpus_per_rank;
  checks.for_each_host([&](int node, const Findings& findings) {
    for (Check& check : health_checks(findings, plan.ranks.local_size(node) * each)) {
      checks.add(node, std::move(check));
    }
    check_cuda(checks, node, findings);
  });
}

}  // namespace xrun::doctor
