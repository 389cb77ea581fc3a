#include "launcher/doctor/gpu_checks.hpp"

namespace xrun::doctor {
namespace {

// "GPU 2 is", "GPUs 0-3 are".
std::string gpus_are(const std::vector<std::string>& indices) {
  std::set<int> numbers;
  for (const std::string& index : indices) numbers.insert(static_cast<int>(amount(index)));
  const std::string folded = fold_numbers({numbers.begin(), numbers.end()});
  return numbers.size() == 1 ? "GPU " + folded + " is" : "GPUs " + folded + " are";
}

}  // namespace

std::vector<Check> judge_gpu_health(const Findings& findings, uint64_t wanted) {
  using enum Verdict;
  std::vector<Check> checks;
  const auto judge_each = [&](const char* key, Verdict verdict, const std::string& remedy) {
    for (const std::string& message : all_of(findings, key)) {
      checks.push_back({verdict, "gpus", message, remedy});
    }
  };
  const uint64_t gpus = amount(last_of(findings, "GPUs in NVML"));
  const Verdict if_all_are_needed = wanted > 0 && wanted >= gpus ? failure : warning;
  const std::string remedy = last_of(findings, "remedy for GPU faults");
  judge_each("GPU fault", wanted > 0 ? failure : warning, remedy);
  judge_each("GPU fault beside the job", warning, remedy);
  judge_each("GPU down", if_all_are_needed, "have that GPU reset, or leave it or the host out");
  judge_each("ECC errors", warning,
             "its memory may be failing; have it reset or replaced, or leave it or the host out");
  judge_each("GPU in use", warning,
             "see with nvidia-smi whose work that is; the job would share its memory and time");
  if (findings.contains("prohibited GPU")) {
    checks.push_back({if_all_are_needed, "gpus",
                      gpus_are(all_of(findings, "prohibited GPU")) +
                          " in prohibited mode, where no process can compute",
                      "leave that out of CUDA_VISIBLE_DEVICES, or have the mode changed with "
                      "nvidia-smi -c DEFAULT"});
  }
  if (checks.empty() && gpus > 0) {
    checks.push_back({ok, "gpus",
                      "NVML reports no failure, uncorrected ECC error or other process on " +
                          count_of(static_cast<int64_t>(gpus), "GPU")});
  }
  if (findings.contains("exclusive GPU")) {
    // No more than a warning, since MPS lets processes share such a GPU.
    const bool is_shared = wanted > gpus || findings.contains("GPU in use");
    checks.push_back({is_shared ? warning : ok, "gpus",
                      gpus_are(all_of(findings, "exclusive GPU")) +
                          " in exclusive mode, which admits one process to a GPU",
                      is_shared ? "give each rank a free GPU of its own, or run under MPS" : ""});
  }
  return checks;
}

}  // namespace xrun::doctor
