#include "agent/binding/cpu_binding.hpp"
#include "agent/io/line_assembler.hpp"
#include "agent/io/output_queue.hpp"
#include "agent/rank_environment.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

// Node 0 has ranks 0 to 2, and node 1 has rank 3.
struct Node {
  Environment agent;
  Launch launch{.directory = "/w", .nodes = {{"n1", "eth0", IpAddress::loopback()}, {"n2"}}};
  RankMap map{{0, 0, 0, 1}};
  Assignment assignment{.gpus = {NodeGpus::Source::cuda_visible_devices, {"1", "6"}}};

  std::optional<std::string> variable(int rank, const char* name) const {
    return lookup(RankEnvironment(agent, launch, map, assignment, "job", "socket").of(rank), name);
  }
};

}  // namespace

TEST_CASE("lines pass at once, and the unfinished one waits for quiet") {
  const Clock::time_point start;
  LineAssembler lines;
  CHECK(lines.feed("ab", start).empty());
  CHECK(lines.feed("c\nd\ne", start + 10ms) == "abc\nd\n");
  CHECK(lines.feed("f", start + 200ms).empty());
  CHECK(lines.due() == start + 450ms);
  CHECK(lines.take_held() == "ef");
}

TEST_CASE("a line that is never quiet or never ends is not held for ever") {
  const Clock::time_point start;
  LineAssembler bar;
  LineAssembler dots;
  for (Duration time = 0ms; time < 3s; time += 100ms) {
    bar.feed("\r50%", start + time);
    dots.feed(".", start + time);
  }
  CHECK(bar.due() == start + LineAssembler::quiet_limit);
  CHECK(dots.due() == start + LineAssembler::age_limit);
  CHECK(dots.feed(std::string(LineAssembler::longest_line, 'x'), start).size() ==
        LineAssembler::longest_line + 30);
}

TEST_CASE("output waits for credit, and a source is repaid only when its frame leaves") {
  int sent = 0;
  std::vector<int> repaid;
  OutputQueue queue([&](const Frame&) { ++sent; },
                    [&](int source, int64_t) { repaid.push_back(source); });
  const Frame large = encode(Output{.bytes = std::string(output_window, 'x')});
  queue.push(1, large);
  queue.push(2, large);
  queue.push(3, large);
  CHECK(repaid == std::vector{1});
  queue.add_credit(output_cost(large));
  CHECK(repaid == std::vector{1, 2});
  queue.discard_from_now_on();
  CHECK(repaid == std::vector{1, 2, 3});
  CHECK(sent == 2);
}

TEST_CASE("neighbouring ranks share a CPU group when there are too few") {
  const std::vector<CpuList> sockets = {{0, 1}, {2, 3}};
  CHECK(bind_ranks(sockets, 1) == std::vector<CpuList>{{0, 1}});
  CHECK(bind_ranks(sockets, 4) == std::vector<CpuList>{{0, 1}, {0, 1}, {2, 3}, {2, 3}});
  CHECK(bind_ranks({}, 2) == std::vector<CpuList>{{}, {}});
}

TEST_CASE_METHOD(Node, "every rank sees the whole grant, and GPUs are dealt round") {
  CHECK(variable(0, "XRUN_GPU") == "0");
  CHECK(variable(1, "XRUN_GPU") == "1");
  CHECK(variable(2, "XRUN_GPU") == "0");
  CHECK(variable(1, "CUDA_VISIBLE_DEVICES") == "1,6");
}

TEST_CASE_METHOD(Node, "an isolated rank sees only its own GPUs, numbered from 0") {
  launch.gpu_binding = GpuBinding::isolate;
  launch.gpus_per_rank = 2;
  assignment.gpus.tokens = {"a", "b", "c", "d"};
  CHECK(variable(1, "CUDA_VISIBLE_DEVICES") == "c,d");
  CHECK(variable(1, "XRUN_GPUS") == "0,1");
}

TEST_CASE_METHOD(Node, "an outer job's XRUN_GPU does not leak into a rank without a GPU") {
  launch.forwarded = {{"XRUN_GPU", "3"}, {"XRUN_RANK", "9"}};
  assignment.gpus = {};
  CHECK_FALSE(variable(1, "XRUN_GPU"));
  CHECK(variable(1, "XRUN_RANK") == "1");
}

TEST_CASE_METHOD(Node, "another account keeps its own home, unless -x forces ours") {
  agent = {{"USER", "b"}, {"HOME", "/b"}};
  launch.forwarded = {{"USER", "a"}, {"HOME", "/a"}};
  CHECK(variable(0, "HOME") == "/b");
  launch.forced = {{"HOME", "/a"}};
  CHECK(variable(0, "HOME") == "/a");
}

TEST_CASE_METHOD(Node, "Slurm's variables describe the rank, not the agent") {
  agent = {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}, {"SLURM_NTASKS_PER_NODE", "1"}};
  launch.under_slurm = true;
  CHECK(variable(2, "SLURM_PROCID") == "2");
  CHECK(variable(2, "SLURM_NTASKS") == "4");
  CHECK(variable(2, "SLURM_TASKS_PER_NODE") == "3,1");
  CHECK_FALSE(variable(2, "SLURM_NTASKS_PER_NODE"));
}
