#include "launcher/doctor/finding_keys.hpp"

#include <fmt/core.h>

#include "launcher/doctor/checks.hpp"

namespace xrun::doctor {
namespace {

// `keys` are in the order of the kinds.
const char* key_for(auto kind, std::initializer_list<const char*> keys) {
  const auto index = static_cast<size_t>(kind);
  return index < keys.size() ? keys.begin()[index] : "unknown";
}

struct KeyedFindings {
  std::map<std::string, std::vector<std::string>> values;

  void put(const std::string& key, std::string value) { values[key].push_back(std::move(value)); }

  void add(const auto& /*part of the calls, or told in full by a check*/) {}
  void add(const ProbeFailure& failed) { put("trouble with " + failed.subject(), failed.text); }
  void add(const Description& description) { put(name_of(description.kind), description.text); }
  void add(const XrunVersion& version) { put("xrun", version.text); }
  void add(const RdmaDevice& device) { put("rdma", device.name); }
  void add(const PeerAccess& access) { put("no peer access", access.lacking.value_or("")); }
  void add(const GpuReport& report) { put("GPU report", report.line); }

  void add(const Limits& limits) {
    put("memlock", limit_text(limits.memlock));
    put("open files", limit_text(limits.open_files));
  }

  void add(const SharedMemory& shm) {
    if (shm.error) return put("shm error", *shm.error);
    put("shm size", limit_text(shm.size));
    put("shm free", limit_text(shm.free));
  }

  void add(const HostAddress& own) {
    put("address", own.interface + " " + own.address.text());
    put("network", own.describe_network());
  }

  void add(const JobAddress& used) {
    put("job interface", used.interface);
    put("job address", used.address);
  }

  void add(const GpuCount& gpus) {
    put(key_for(gpus.kind, {"GPUs given", "GPUs found", "GPUs in NVML"}),
        std::to_string(gpus.count));
  }

  void add(const GpuFault& fault) {
    put(key_for(fault.kind,
                {"GPU fault", "GPU fault beside the job", "GPU down", "ECC errors", "GPU in use"}),
        fault.text);
    if (!fault.remedy.empty()) values["remedy for GPU faults"] = {fault.remedy};
  }

  void add(const ComputeMode& mode) {
    put(key_for(mode.kind, {"prohibited GPU", "exclusive GPU"}), std::to_string(mode.gpu));
  }

  void add(const Timing& timing) {
    put(key_for(timing.kind, {"host allreduce", "GPU allreduce"}),
        fmt::format("{} {} {}", timing.bytes, timing.seconds(), timing.latency_seconds()));
  }

  void add(const ProgramFact& fact) {
    using enum ProgramFact::Kind;
    const std::string& name = fact.name;
    switch (fact.kind) {
      case followed: return put("also examined", name);
      case unfollowed: return put("unfollowed", name);
      case file: return put("file of " + name, fact.text);
      case script: return put("kind of " + name, words_for_script);
      case static_program: return put("kind of " + name, words_for_static_program);
      case dynamic_program: return put("kind of " + name, "dynamic");
      case link: return put("linked by " + name, fact.library + " => " + fact.text);
      case program_fault: return put("fault of " + name, fact.text);
      case path_fault: return put("path fault of " + name, fact.text);
      case script_fault: return put("script fault of " + name, fact.text);
      case module_fault: return put("module fault of " + name, fact.text);
      case library_too_old: return put("too old for " + name, fact.text);
      case library_missing: return put("missing for " + name, fact.library);
    }
  }
};

}  // namespace

std::map<std::string, std::vector<std::string>> findings_by_key(const Findings& findings) {
  KeyedFindings keyed;
  for (const Finding& finding : findings.list) {
    std::visit([&](const auto& one) { keyed.add(one); }, finding);
  }
  return std::move(keyed.values);
}

}  // namespace xrun::doctor
