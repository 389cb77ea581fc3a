// Which limits are too low.
#include <fmt/core.h>

#include "launcher/doctor/checks.hpp"

namespace xrun::doctor {

void check_limits(CheckList& checks) {
  constexpr uint64_t mebibyte = 1 << 20;
  constexpr const char* raise_it =
      "raise it in /etc/security/limits.conf for ssh, with ulimit before sbatch or in slurmd's "
      "unit for Slurm, or in execd_params for SGE";
  constexpr const char* enlarge =
      "NCCL, MPI and data loaders need room there: delete stale files, or enlarge it "
      "(mount -o remount,size=8g /dev/shm; docker run --shm-size 8g)";
  const uint64_t files_wanted = std::max(1024, checks.plan().ranks.size() + 64);  // a socket a peer

  checks.for_each_host([&](int node, const Findings& findings) {
    const auto add = [&](bool low, const std::string& message, const std::string& remedy) {
      checks.add(node,
                 {low ? Verdict::warning : Verdict::ok, Topic::limits, message, low ? remedy : ""});
    };
    if (const std::optional<Limits> limits = findings.last<Limits>()) {
      add(limits->memlock < (findings.has<RdmaDevice>() ? 1024 * mebibyte : mebibyte),
          "memlock (ulimit -l): " + size_text(limits->memlock),
          fmt::format("RDMA needs it unlimited; {}", raise_it));
      add(limits->open_files < files_wanted,
          "open files (ulimit -n): " + limit_text(limits->open_files),
          fmt::format("this job may need {}; {}", files_wanted, raise_it));
    }
    const std::optional<SharedMemory> shm = findings.last<SharedMemory>();
    if (!shm) return;
    if (shm->error) return add(true, "/dev/shm is unusable: " + *shm->error, enlarge);
    const bool low = shm->free < 512 * mebibyte;
    const std::string size = "/dev/shm: " + size_text(shm->size);
    add(low, low ? fmt::format("{}, with {} free", size, size_text(shm->free)) : size, enlarge);
  });
}

}  // namespace xrun::doctor
