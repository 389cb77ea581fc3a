#include "agent/inspection/rank_processes.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "agent/inspection/logged_calls.hpp"
#include "agent/process/descendants.hpp"

namespace xrun {
namespace {

constexpr std::string_view wrappers[] = {
    "apptainer",   "ash",     "bash",         "bwrap",  "csh",  "dash", "fish",    "ksh", "sh",
    "singularity", "starter", "starter-suid", "strace", "tcsh", "time", "timeout", "uv",  "zsh"};

// A script's command name is its own, so it is the executable that tells.
bool is_wrapper(const ProcessFacts& process) {
  const std::string name = executable_name_of(process.pid);
  return std::ranges::count(wrappers, name.empty() ? process.command : name) > 0;
}

class ProcessTree {
 public:
  ProcessTree() : all_(list_processes()) {
    for (const ProcessFacts& process : all_) children_[process.parent].push_back(&process);
  }

  // Parents come before their children.
  std::vector<const ProcessFacts*> descendants_of(pid_t pid) {
    std::vector<const ProcessFacts*> found = children_[pid];
    // The bound is for a cycle, which reused pids could make of a list that takes time to read.
    for (size_t i = 0; i < found.size() && found.size() <= all_.size(); ++i) {
      std::ranges::copy(children_[found[i]->pid], std::back_inserter(found));
    }
    return found;
  }

  const ProcessFacts* find(pid_t pid) const {
    const auto found = std::ranges::find(all_, pid, &ProcessFacts::pid);
    return found == all_.end() ? nullptr : &*found;
  }

  // The first that is no wrapper, or else the innermost wrapper.
  const ProcessFacts* program_under(const ProcessFacts* top) {
    if (top->state == 'T' || !is_wrapper(*top)) return top;
    const std::vector<const ProcessFacts*> below = descendants_of(top->pid);
    const auto program =
        std::ranges::find_if_not(below, [](const ProcessFacts* each) { return is_wrapper(*each); });
    if (program != below.end()) return *program;
    return below.empty() ? top : below.back();
  }

 private:
  std::vector<ProcessFacts> all_;
  std::map<pid_t, std::vector<const ProcessFacts*>> children_;
};

}  // namespace

CallSummary look_at_processes(const std::string& job_id, int job_size,
                              const std::map<int, pid_t>& callers, std::vector<RankStatus>& ranks) {
  ProcessTree tree;
  const auto stands_for = [](const ProcessFacts& process, RankStatus& rank) {
    rank.pid = process.pid;
    rank.state = process.state;
  };
  std::map<int, RankStatus*> by_rank;
  for (RankStatus& rank : ranks) {
    const ProcessFacts* started = rank.end ? nullptr : tree.find(rank.pid);
    if (started == nullptr) continue;
    by_rank[rank.rank] = &rank;
    rank.cpu_time = started->cpu_time;
    rank.memory_bytes = started->resident_bytes;
    for (const ProcessFacts* below : tree.descendants_of(rank.pid)) {
      rank.cpu_time += below->cpu_time;
      rank.memory_bytes = std::max(rank.memory_bytes, below->resident_bytes);
    }
    const ProcessFacts* caller =
        callers.contains(rank.rank) ? tree.find(callers.at(rank.rank)) : nullptr;
    stands_for(caller != nullptr ? *caller : *tree.program_under(started), rank);
    rank.has_sockets = !open_files_named(rank.pid, "socket:").empty();
  }

  // A forked child has its parent's descriptors, and comes after it.
  std::map<std::pair<int, int>, LoggedCalls> logs;
  std::map<int, std::set<pid_t>> writers;  // by rank
  for (const ProcessFacts* process : tree.descendants_of(getpid())) {
    for (const LoggedCalls& log : LoggedCalls::of_process(process->pid, job_id, job_size)) {
      const auto rank = by_rank.find(log.rank());
      if (rank == by_rank.end() || !logs.try_emplace({log.rank(), log.generation()}, log).second)
        continue;
      stands_for(*process, *rank->second);
      writers[log.rank()].insert(process->pid);
    }
  }
  std::vector<CallSummary> parts;
  for (auto& [place, log] : logs) {
    RankStatus& rank = *by_rank.at(log.rank());
    if (writers[rank.rank].size() > 1 || rank.is_stopped()) log.doubt_standstill();
    CallSummary& own = parts.emplace_back(log.summary());
    if (rank.is_stopped()) own.stopped = {rank.rank};
    log.describe(rank);
  }
  return merge(std::move(parts));
}

std::map<int, int64_t> memory_of_helpers(const std::map<int, pid_t>& started) {
  ProcessTree tree;
  std::map<int, int64_t> bytes;
  for (const auto& [rank, pid] : started) {
    const ProcessFacts* top = tree.find(pid);
    if (top == nullptr) continue;
    std::vector<const ProcessFacts*> all = tree.descendants_of(pid);
    all.insert(all.begin(), top);
    all.erase(std::ranges::max_element(all, {}, &ProcessFacts::resident_bytes));
    for (const ProcessFacts* helper : all) bytes[rank] += private_bytes_of(helper->pid);
  }
  return bytes;
}

}  // namespace xrun
