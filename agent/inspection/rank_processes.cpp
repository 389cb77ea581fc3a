#include "agent/inspection/rank_processes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agent/process/descendants.hpp"
#include "common/os/fd.hpp"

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

std::vector<CallLog> call_logs_of(pid_t pid) {
  std::vector<CallLog> logs;
  for (const std::string& path :
       open_files_named(pid, fmt::format("/memfd:{} (deleted)", CallLog::file_name))) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    CallLog log;
    if (pread(file.get(), &log, sizeof log, 0) != sizeof log) continue;
    log.job_id.back() = 0;
    logs.push_back(log);
  }
  return logs;
}

CallSummary summary_of(const CallLog& log) {
  Cohort cohort{.group = GroupId::of_libxrun(log.generation), .ranks = {log.rank}};
  for (const Signature& call : log.recent) {
    if (call.sequence != 0) cohort.calls.push_back(call_of(call));
  }
  std::ranges::sort(cohort.calls, {}, &Call::sequence);
  const Call latest = cohort.calls.empty() ? Call{.operation = "xrun_init"} : cohort.calls.back();
  cohort.issued = latest.sequence;
  CallSummary summary{.cohorts = {cohort}};
  if (log.awaited >= 0) {
    summary.waits = {
        {.group = cohort.group, .call = latest, .ranks = {log.rank}, .neighbours = {log.awaited}}};
  }
  return summary;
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

CallSummary look_at_processes(const std::string& job_id, const std::map<int, pid_t>& callers,
                              std::vector<RankStatus>& ranks) {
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
    for (const ProcessFacts* below : tree.descendants_of(rank.pid))
      rank.cpu_time += below->cpu_time;
    const ProcessFacts* caller =
        callers.contains(rank.rank) ? tree.find(callers.at(rank.rank)) : nullptr;
    stands_for(caller != nullptr ? *caller : *tree.program_under(started), rank);
    rank.has_sockets = !open_files_named(rank.pid, "socket:").empty();
  }

  // A forked child has its parent's descriptors, and comes after it.
  std::map<std::pair<int, int>, CallLog> logs;
  for (const ProcessFacts* process : tree.descendants_of(getpid())) {
    for (const CallLog& log : call_logs_of(process->pid)) {
      const auto rank = by_rank.find(log.rank);
      if (rank == by_rank.end() || job_id != log.job_id.data()) continue;
      if (logs.try_emplace({log.rank, log.generation}, log).second)
        stands_for(*process, *rank->second);
    }
  }
  std::vector<CallSummary> parts;
  for (const auto& [place, log] : logs) {
    RankStatus& rank = *by_rank.at(log.rank);
    CallSummary& own = parts.emplace_back(summary_of(log));
    if (rank.is_stopped()) own.stopped = {rank.rank};
    // The communicator that it waits in is shown, or else its newest.
    if (rank.is_waiting && own.waits.empty()) continue;
    const std::vector<Call>& calls = own.cohorts.front().calls;
    if (!calls.empty()) rank.last_call = calls.back();
    rank.is_waiting = !own.waits.empty();
    if (rank.is_waiting) rank.awaited = log.awaited;
  }
  return merge(std::move(parts));
}

}  // namespace xrun
