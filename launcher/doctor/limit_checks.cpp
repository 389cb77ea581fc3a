#include "launcher/doctor/limit_checks.hpp"

#include <cstdlib>

namespace xrun::doctor {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr uint64_t unlimited = UINT64_MAX;
constexpr const char* raise_limit =
    "raise it in /etc/security/limits.conf for ssh, with ulimit before sbatch or in slurmd's unit "
    "for Slurm, or in execd_params for SGE";

}  // namespace

uint64_t amount(const std::string& text) {
  return text == "unlimited" ? unlimited : std::strtoull(text.c_str(), nullptr, 10);
}

std::string size_text(uint64_t bytes) {
  if (bytes == unlimited) return "unlimited";
  if (bytes < mebibyte) return fmt::format("{} KiB", bytes >> 10);
  return bytes >> 30 < 10 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} GiB", bytes >> 30);
}

std::vector<Check> judge_limits(const Findings& findings, int ranks) {
  std::vector<Check> checks;
  const auto judge = [&](bool low, const std::string& message, const std::string& remedy) {
    checks.push_back({low ? Verdict::warning : Verdict::ok, "limits", message, low ? remedy : ""});
  };
  if (findings.contains("memlock")) {
    const uint64_t limit = amount(last_of(findings, "memlock"));
    judge(limit < (findings.contains("rdma") ? 1024 * mebibyte : mebibyte),
          "memlock (ulimit -l): " + size_text(limit),
          fmt::format("RDMA needs it unlimited; {}", raise_limit));
  }
  if (findings.contains("open files")) {
    const std::string limit = last_of(findings, "open files");
    const uint64_t wanted = std::max(1024, ranks + 64);  // a socket for each peer
    judge(amount(limit) < wanted, "open files (ulimit -n): " + limit,
          fmt::format("this job may need {}; {}", wanted, raise_limit));
  }
  const std::string enlarge =
      "NCCL, MPI and data loaders need room there: delete stale files, or enlarge it "
      "(mount -o remount,size=8g /dev/shm; docker run --shm-size 8g)";
  if (findings.contains("shm error")) {
    judge(true, "/dev/shm is unusable: " + last_of(findings, "shm error"), enlarge);
  } else if (findings.contains("shm free")) {
    const uint64_t free = amount(last_of(findings, "shm free"));
    const bool low = free < 512 * mebibyte;
    const std::string size = "/dev/shm: " + size_text(amount(last_of(findings, "shm size")));
    judge(low, low ? fmt::format("{}, with {} free", size, size_text(free)) : size, enlarge);
  }
  return checks;
}

}  // namespace xrun::doctor
