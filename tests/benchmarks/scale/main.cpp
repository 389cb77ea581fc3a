// usage: simulate_scale [NODES]. Prints the simulation's figures as Markdown tables.
#include <fmt/core.h>

#include "benchmarks/scale/announcements.hpp"
#include "benchmarks/scale/simulation.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"

using namespace xrun;
using namespace xrun::simulation;

namespace {

double in_mib(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }
double in_ms(const Cost& cost) { return cost.cpu_seconds * 1000; }

void print_root(const std::vector<Step>& steps, const std::vector<Step>& unencrypted,
                const std::vector<Step>& tenth) {
  fmt::print(
      "| At the root | Rounds | Messages in | Messages out | MiB in | MiB out | Heap, MiB | CPU, "
      "ms | "
      "CPU without TLS, ms | CPU with a tenth of the nodes, ms |\n"
      "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n");
  for (size_t i = 0; i < steps.size(); ++i) {
    const Cost& root = steps[i].root;
    fmt::print("| {} | {} | {} | {} | {:.1f} | {:.1f} | {:.0f} | {:.0f} | {:.0f} | {:.0f} |\n",
               steps[i].name, steps[i].rounds, root.frames_in, root.frames_out,
               in_mib(root.bytes_in), in_mib(root.bytes_out), in_mib(root.heap_bytes), in_ms(root),
               in_ms(unencrypted[i].root), in_ms(tenth[i].root));
  }
}

void print_agents(const std::vector<Step>& steps) {
  fmt::print(
      "| At an agent | Busiest: heap, MiB | CPU, ms | MiB in and out | Leaf: heap, MiB | CPU, ms | "
      "MiB in and out |\n"
      "|---|--:|--:|--:|--:|--:|--:|\n");
  const auto cells = [](const Cost& cost) {
    return fmt::format("{:.1f} | {:.0f} | {:.1f}", in_mib(cost.heap_bytes), in_ms(cost),
                       in_mib(cost.bytes_in + cost.bytes_out));
  };
  for (const Step& step : steps) {
    if (step.rounds == 0) continue;
    fmt::print("| {} | {} | {} |\n", step.name, cells(step.first_agent), cells(step.last_agent));
  }
}

void run(const std::vector<std::string_view>& arguments) {
  Setting setting;
  const int fewest = 10 * (3 * setting.fanout + 2);
  const int most = max_ranks / setting.ranks_per_node;
  const std::optional<int> nodes =
      arguments.empty() ? setting.nodes : parse_int(arguments.front(), fewest, most);
  if (!nodes || arguments.size() > 1) refuse_input("give {} to {} nodes, or nothing", fewest, most);

  const std::vector<Step> tenth = simulate({.nodes = *nodes / 10});
  const std::vector<Step> steps = simulate({.nodes = *nodes});
  const std::vector<Step> unencrypted = simulate({.nodes = *nodes, .encrypts = false});
  fmt::print("Simulated: {} nodes x {} ranks, fan-out {}.\n\n", *nodes, setting.ranks_per_node,
             setting.fanout);
  print_root(steps, unencrypted, tenth);
  fmt::print("\n");
  print_agents(steps);
  fmt::print("\nOn real sockets, {} announcements cost the root's listener {:.0f} ms of CPU.\n",
             *nodes, cpu_seconds_for_announcements(*nodes) * 1000);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "simulate_scale: {}\n", error.what());
    return status_of(error);
  }
}
