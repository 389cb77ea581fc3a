#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace xrun {

// The GPUs of one node, and who said so.
struct NodeGpus {
  enum class Source : uint8_t {
    driver,
    cuda_visible_devices,
    scheduler,  // in a variable of its own
    hip_visible_devices,
    rocr_visible_devices,
    ze_affinity_mask,
    gpu_device_ordinal,
  };
  Source source = Source::driver;
  std::vector<std::string> tokens;  // as the source's variable would name them
  // ROCR_VISIBLE_DEVICES beside another list. On AMD GPUs that list counts within this one.
  std::string rocr_list;

  bool granted() const { return source != Source::driver; }
  // False for the lists that only AMD's and Intel's runtimes read.
  bool binds_cuda() const { return source <= Source::scheduler; }
  static auto fields(auto& m) { return std::tie(m.source, m.tokens, m.rocr_list); }
};

inline bool is_mig_instance(const std::string& token) { return token.starts_with("MIG-"); }

}  // namespace xrun
