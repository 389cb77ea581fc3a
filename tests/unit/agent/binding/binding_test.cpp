#include "agent/binding/cpu_binding.hpp"
#include "agent/binding/gpu_binding.hpp"
#include "agent/binding/gpus.hpp"
#include "common/text/text.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

const CpuList first_half = {0, 1, 2, 3};
const CpuList second_half = {4, 5, 6, 7};
const Topology two_sockets = {.cores = {{0, 1}, {2, 3}, {4, 5}, {6, 7}},
                              .sockets = {first_half, second_half},
                              .numa_nodes = {first_half, second_half}};

// Each rank's CPUs, or "-" where it is not bound.
std::string dealt(const CpuPlacement& placement, const std::vector<CpuList>& near_gpus,
                  const Topology& topology = two_sockets) {
  std::vector<std::string> ranks;
  for (const RankCpus& rank : deal_cpus(placement, topology, near_gpus)) {
    ranks.push_back(rank.cpus.empty() ? "-" : fold_numbers(rank.cpus));
  }
  return join(ranks, " ");
}

const std::vector<Gpu> twins = {{"GPU-aa11", "0000:10:00.0", 7}, {"GPU-aa22", "0000:20:00.0", 7}};
const std::vector<Gpu> with_mig = {{"GPU-aa11", "0000:10:00.0", 7, {}, true, {"MIG-b1", "MIG-b2"}},
                                   {"GPU-aa22", "0000:20:00.0", 7},
                                   {"GPU-aa33", "0000:30:00.0", 7, {}, true}};

std::string found(const char* token, const std::vector<Gpu>& gpus, const Environment& env = {}) {
  const GpuMatch match = match_gpu(token, env, gpus);
  return match.gpu != nullptr ? match.gpu->bus_id : match.why_unknown;
}

}  // namespace

TEST_CASE("by default a rank gets the NUMA nodes of its GPUs") {
  CHECK(dealt({}, {{5}, first_half, {}}) == "4-7 0-3 -");
  CHECK(dealt({}, {{0, 7}, {99}}) == "- -");
  const Topology three_nodes = {.numa_nodes = {{0}, {1}, {2}}};
  CHECK(dealt({}, {{0, 2}}, three_nodes) == "0,2");
  CHECK(dealt({}, {{1}}, {.numa_nodes = {first_half}}) == "-");
}

TEST_CASE("ranks are not squeezed onto fewer CPUs than there are ranks") {
  CHECK(dealt({}, {{0}, {0}, {0}, {0}, {4}}) == "0-3 0-3 0-3 0-3 4-7");
  CHECK(dealt({}, {{0}, {0}, {0}, {0}, {0}, {4}}) == "- - - - - 4-7");
  CHECK(dealt({CpuBinding::core}, {first_half, first_half, first_half, second_half}) ==
        "0-1 2-3 6-7 4-5");
  CHECK(dealt({CpuBinding::socket}, {{0}, {0}, {0}, {0}, {0}}) == "0-3 0-3 0-3 0-3 4-7");
}

TEST_CASE("units near the GPU are preferred") {
  CHECK(dealt({CpuBinding::core}, {second_half, first_half, second_half}) == "4-5 0-1 6-7");
  CHECK(dealt({CpuBinding::numa}, {second_half, second_half, {}}) == "4-7 4-7 0-3");
  CHECK(dealt({CpuBinding::core}, {{}, {}}) == "0-1 2-3");
}

TEST_CASE("ranks can take several cores, and go round the sockets") {
  CHECK(dealt({.cores_per_rank = 2}, {{}, {}}) == "0-3 4-7");
  CHECK(dealt({.cores_per_rank = 2}, {second_half, {}}) == "4-7 0-3");
  CHECK(dealt({.cores_per_rank = 3}, {second_half}) == "0-1,4-7");
  CHECK_THROWS_WITH(dealt({.cores_per_rank = 3}, {{}, {}}),
                    Mentions("6 cores, but the job has only 4"));
  CHECK(dealt({.map_unit = CpuUnit::socket}, {{4}, {4}, {4}}) == "0-3 4-7 0-3");
  CHECK(dealt({CpuBinding::core, 0, CpuUnit::socket}, {{}, {}, {}, {}}) == "0-1 4-5 2-3 6-7");
}

TEST_CASE("CPUs that the user names or counts win over the GPU's") {
  const std::vector<CpuList> far = {second_half, second_half};
  CHECK(dealt({.map_unit = CpuUnit::socket, .per_unit = 2}, far) == "0-3 0-3");
  CHECK(dealt({.by_local_rank = {{{1, 1}}, {{0, 0}}}}, far) == "2-3 0-1");
  CHECK(dealt({.only = {{0, 1}}}, far) == "0-3 0-3");
  CHECK(dealt({.binding = CpuBinding::core, .only = {{1, 3}}}, far) == "4-5 6-7");
  CHECK(dealt({CpuBinding::core, 0, CpuUnit::core}, far) == "4-5 6-7");
}

TEST_CASE("ranks that go round unequal sockets take every core before they share one") {
  const Topology uneven = two_sockets.cut_down_to({0, 1, 2, 3, 4, 5});
  CHECK(dealt({CpuBinding::core, 0, CpuUnit::socket}, {{}, {}, {}}, uneven) == "0-1 4-5 2-3");
  CHECK(dealt({CpuBinding::core, 0, CpuUnit::socket, 2}, {{}, {}, {}, {}}, uneven) ==
        "0-1 2-3 4-5 4-5");
}

TEST_CASE("an index names a GPU only in bus order") {
  const Environment bus_order = {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}};
  CHECK(found("1", twins, bus_order) == "0000:20:00.0");
  CHECK_THAT(found("1", twins), Mentions("CUDA_DEVICE_ORDER"));
  CHECK(found("0", {twins[1]}) == "0000:20:00.0");
  CHECK_THAT(found("2", twins, bus_order), Mentions("only 2"));
  CHECK_THAT(found("0", with_mig, bus_order), Mentions("MIG"));
}

TEST_CASE("a UUID names a GPU when only one begins so") {
  CHECK(found("GPU-AA2", twins) == "0000:20:00.0");
  CHECK_THAT(found("GPU-aa", twins), Mentions("several"));
  CHECK_THAT(found("GPU-b", twins), Mentions("no such"));
  CHECK(found("MIG-b2", with_mig) == "0000:10:00.0");
  CHECK(found("MIG-GPU-aa33/1/0", with_mig) == "0000:30:00.0");
}

TEST_CASE("bus order is asked for only where it changes nobody's choice") {
  const auto grant = [](std::vector<std::string> tokens) {
    return NodeGpus{NodeGpus::Source::cuda_visible_devices, std::move(tokens)};
  };
  CHECK(bus_order_is_harmless(grant({"0", "1"}), twins));
  CHECK_FALSE(bus_order_is_harmless(grant({"1"}), twins));
  CHECK_FALSE(bus_order_is_harmless(grant({"1", "0"}), twins));
  CHECK_FALSE(bus_order_is_harmless(grant({"0", "1"}), {twins[0], {"GPU-c", "0000:30:00.0", 8}}));
}

TEST_CASE("a rank sees its own MIG instance, or else the undivided GPUs") {
  const NodeGpus gpus{.tokens = tokens_for(with_mig)};
  const auto view = [&](int local_rank) {
    Environment environment;
    bind_gpus({}, gpus, local_rank, environment);
    return environment["XRUN_GPU"] + " of " + environment["CUDA_VISIBLE_DEVICES"];
  };
  CHECK(view(1) == "0 of MIG-b2");
  CHECK(view(2) == "0 of GPU-aa22");
  CHECK(view(3) == "0 of MIG-b1");
}
