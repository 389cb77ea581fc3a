#include "scheduler_adapters/gpu_grant.hpp"
#include "scheduler_adapters/schedulers.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

using Words = std::vector<std::string>;

Words gpus_in(const Environment& environment) { return read_gpu_grant(environment)->tokens; }

}  // namespace

TEST_CASE("SGE's ids count only when CUDA_VISIBLE_DEVICES is unset") {
  CHECK(gpus_in({{"SGE_HGR_gpu", "gpu1 gpu3"}}) == Words{"1", "3"});
  CHECK(gpus_in({{"SGE_HGR_GPUS", "0 12"}, {"SGE_HGR_gpu_mem", "8G"}}) == Words{"0", "12"});
  CHECK(gpus_in({{"SGE_HGR_gpu", "GPU-8932f937-d72c"}}) == Words{"GPU-8932f937-d72c"});
  CHECK(gpus_in({{"SGE_HGR_gpu", "gpu1"}, {"CUDA_VISIBLE_DEVICES", "2"}}) == Words{"2"});
  CHECK_THROWS_WITH(gpus_in({{"SGE_HGR_gpu", "left"}}), Mentions("SGE_HGR_gpu holds 'left'"));
}

TEST_CASE("an amount from SGE counts GPUs and names none") {
  const Environment counted = {{"SGE_HGR_gpu", "2.000000"}, {"SGE_HGR_GPU_MEM", "8.000000"}};
  CHECK_FALSE(read_gpu_grant(counted));
  CHECK(find_scheduler("sge")->granted_gpu_count(counted) == 2);
  CHECK_FALSE(read_gpu_grant({{"SGE_HGR_gpu", "0.500000"}}));
  CHECK_FALSE(find_scheduler("sge")->granted_gpu_count({{"SGE_HGR_gpu", "2"}}));
  CHECK(gpus_in({{"SGE_HGR_gpu", "2"}, {"SGE_HGR_gpu_ram", "8589934592.000000"}}) == Words{"2"});
}
