#include "scheduler_adapters/gpu_grant.hpp"
#include "scheduler_adapters/host_variables.hpp"
#include "scheduler_adapters/schedulers.hpp"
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

TEST_CASE("SGE's ids count only when CUDA_VISIBLE_DEVICES is unset") {
  CHECK(granted({{"SGE_HGR_gpu", "gpu1 gpu3"}}) == Words{"1", "3"});
  CHECK(granted({{"SGE_HGR_GPUS", "0 12"}, {"SGE_HGR_gpu_mem", "8G"}}) == Words{"0", "12"});
  CHECK(granted({{"SGE_HGR_gpu", "GPU-8932f937-d72c"}}) == Words{"GPU-8932f937-d72c"});
  CHECK(granted({{"SGE_HGR_gpu", "gpu1"}, {"CUDA_VISIBLE_DEVICES", "2"}}) == Words{"2"});
  CHECK_THROWS_WITH(granted({{"SGE_HGR_gpu", "left"}}), Mentions("SGE_HGR_gpu holds 'left'"));
}

TEST_CASE("an amount from SGE counts GPUs and names none") {
  const Environment counted = {{"SGE_HGR_gpu", "2.000000"}, {"SGE_HGR_GPU_MEM", "8.000000"}};
  CHECK_FALSE(read_gpu_grant(counted));
  CHECK(find_scheduler("sge")->granted_gpu_count(counted) == 2);
  CHECK_FALSE(read_gpu_grant({{"SGE_HGR_gpu", "0.500000"}}));
  CHECK_FALSE(find_scheduler("sge")->granted_gpu_count({{"SGE_HGR_gpu", "2"}}));
  CHECK(granted({{"SGE_HGR_gpu", "2"}, {"SGE_HGR_gpu_ram", "8589934592.000000"}}) == Words{"2"});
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
