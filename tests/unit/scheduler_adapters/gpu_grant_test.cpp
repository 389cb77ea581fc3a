#include "scheduler_adapters/gpu_grant.hpp"
#include "scheduler_adapters/host_variables.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

using Words = std::vector<std::string>;

Words granted(const Environment& environment) { return read_gpu_grant(environment)->tokens; }

}  // namespace

TEST_CASE("CUDA_VISIBLE_DEVICES is kept as tokens, up to the first that CUDA would reject") {
  const auto tokens = [](const char* value) { return granted({{"CUDA_VISIBLE_DEVICES", value}}); };
  CHECK(tokens("1,6") == Words{"1", "6"});
  CHECK(tokens("GPU-8932f937, MIG-GPU-89/1/2") == Words{"GPU-8932f937", "MIG-GPU-89/1/2"});
  CHECK(tokens("0,-1,2") == Words{"0"});
  CHECK(tokens("").empty());
  CHECK(tokens("NoDevFiles").empty());
  CHECK_FALSE(read_gpu_grant({}));
}

TEST_CASE("AMD's and Intel's lists are grants too") {
  using enum NodeGpus::Source;
  const auto source = [](const Environment& given) { return read_gpu_grant(given)->source; };
  for (const char* name :
       {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"}) {
    CHECK(granted({{name, "2,3"}}) == Words{"2", "3"});
    CHECK(granted({{name, "2,3"}, {"CUDA_VISIBLE_DEVICES", ""}}).empty());
    CHECK_FALSE(read_gpu_grant({{name, ""}}));
    CHECK(without_host_variables({{name, "2,3"}}).empty());
  }
  CHECK(granted({{"ROCR_VISIBLE_DEVICES", "2,3"}, {"HIP_VISIBLE_DEVICES", "1"}}) == Words{"1"});
  CHECK_FALSE(read_gpu_grant({{"ZE_AFFINITY_MASK", "0,1.0"}}));
  CHECK(source({{"ROCR_VISIBLE_DEVICES", "1,3"}, {"SGE_HGR_gpu", "1 3"}}) == rocr_visible_devices);
  CHECK(source({{"ZE_AFFINITY_MASK", "0"}, {"SGE_HGR_gpu", "1 3"}}) == scheduler);
}
