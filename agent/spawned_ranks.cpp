#include "agent/spawned_ranks.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>

#include "agent/binding/gpu_binding.hpp"
#include "agent/binding/rank_binding.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

class GpuUsers {
 public:
  GpuUsers(const Launch& launch, const NodeGpus& gpus, const std::set<int>& slots)
      : launch_(launch), gpus_(gpus) {
    for (const int slot : slots) add(slot);
  }

  void add(int slot) {
    for (std::string& gpu : gpus_of_rank(launch_, gpus_, slot)) users_.insert(std::move(gpu));
  }

  size_t sharing_with(int slot) const {
    size_t count = 0;
    for (const std::string& gpu : gpus_of_rank(launch_, gpus_, slot)) count += users_.count(gpu);
    return count;
  }

 private:
  const Launch& launch_;
  const NodeGpus& gpus_;
  std::multiset<std::string> users_;
};

std::string describe_binding(const Launch& launch, const NodeGpus& gpus, int slot,
                             const RankPlan& plan) {
  const std::vector<std::string> own = gpus_of_rank(launch, gpus, slot);
  return fmt::format(
      "{} has {}, {}", name_ranks({plan.rank}, {}, std::string::npos, launch.spawn),
      plan.process.cpus.empty() ? "all CPUs" : "CPUs " + fold_numbers(plan.process.cpus),
      own.empty() ? "no GPU" : "GPU " + join(own, ", "));
}

}  // namespace

std::vector<int> choose_slots(const Launch& launch, const NodeGpus& gpus, std::set<int> in_use,
                              int count) {
  std::vector<int> slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  if (in_use.empty()) return slots;
  GpuUsers users(launch, gpus, in_use);
  for (int& chosen : slots) {
    std::vector<int> free;
    for (int slot = 0; free.size() <= gpus.tokens.size(); ++slot) {
      if (!in_use.contains(slot)) free.push_back(slot);
    }
    chosen = std::ranges::min(free, {}, [&](int slot) { return users.sharing_with(slot); });
    in_use.insert(chosen);
    users.add(chosen);
  }
  return slots;
}

std::vector<std::string> bind_in_slots(const Launch& launch, const NodeAddress& node,
                                       const NodeGpus& gpus, const std::set<int>& in_use,
                                       const std::vector<int>& slots,
                                       std::vector<RankPlan>& plans) {
  // CPUs are dealt out to all of a node's ranks at once, so the other slots get placeholders.
  const int highest = std::max(std::ranges::max(slots), in_use.empty() ? 0 : *in_use.rbegin());
  std::vector<RankPlan> all(highest + 1, plans.front());
  for (size_t i = 0; i < plans.size(); ++i) all[slots[i]] = std::move(plans[i]);
  finish_binding(launch, node, gpus, all);
  std::vector<std::string> lines;
  GpuUsers users(launch, gpus, in_use);
  bool shares = false;
  for (size_t i = 0; i < plans.size(); ++i) {
    plans[i] = std::move(all[slots[i]]);
    shares = shares || users.sharing_with(slots[i]) > 0;
    users.add(slots[i]);
    if (launch.verbose || launch.cpus.report)
      lines.push_back(describe_binding(launch, gpus, slots[i], plans[i]));
  }
  if (shares) lines.emplace_back("spawned ranks share GPUs with other ranks, since none is free");
  return lines;
}

void search_own_paths(const Launch& launch, std::vector<RankPlan>& plans) {
  for (RankPlan& plan : plans) {
    const std::string& path = launch.programs[program_of(launch.programs, plan.rank)].search_path;
    if (path.empty()) continue;
    std::string& name = plan.process.argv.front();
    for (const std::string_view folder : split(path, ':')) {
      const auto file = std::filesystem::path(plan.process.directory) / folder / name;
      std::error_code ignored;
      if (!is_regular_file(file, ignored) || access(file.c_str(), X_OK) != 0) continue;
      name = file;
      break;
    }
  }
}

}  // namespace xrun
