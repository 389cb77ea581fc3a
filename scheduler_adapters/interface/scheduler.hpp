// All that xrun asks of a batch scheduler. See "Adding a scheduler" in CONTRIBUTING.md.
#pragma once

#include <memory>
#include <span>

#include "common/gpu/node_gpus.hpp"
#include "common/rank_map.hpp"
#include "scheduler_adapters/hosts/allocation.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/interface/job_standing.hpp"
#include "scheduler_adapters/interface/listed_job.hpp"
#include "scheduler_adapters/interface/variable.hpp"
#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// What can be said without code. Leave out what does not apply.
struct SchedulerTraits {
  std::string_view name;   // its folder, and its name in JSON and for --launcher
  std::string_view title;  // in messages

  std::string_view job_id_variable;
  std::string_view hostfile_variable;   // the file names a host once for each slot
  std::string_view host_name_variable;  // this host, as the scheduler calls it
  std::string_view task_variable;       // set in every process that it starts and may signal

  // Patterns, as for is_among, of what it sets for one host or task. Those are not forwarded,
  std::span<const std::string_view> host_variables;
  // except for these, which hold for the whole job though no other host is given them.
  std::span<const std::string_view> job_variables;

  // Its own command for starting agents. Without one, hosts are reached by ssh.
  struct {
    std::string_view name;   // in --dry-run
    std::string_view needs;  // completes "--launcher NAME needs "
    std::unique_ptr<Starter> (*make)(const StartContext&) = nullptr;
    int open_files_per_host = Starter::usual_open_files_per_host;
    // For a command that a site may lack: its path. If this is set, ssh serves where the command is
    // missing or fails, and the starter must make one process for each host.
    std::optional<std::string> (*find)(const Environment&) = nullptr;

    bool falls_back_on_ssh() const { return find != nullptr; }
  } starter;

  struct {
    bool is_read = false;             // by ask_for_standing
    bool may_change = false;          // while the job runs, as may the rest of its standing
    bool requeues_on_exit = false;    // if the job's script exits with requeue_status
    std::string_view rerun_variable;  // a number above 0 in a job that has run before
  } time_limit;

  bool tells_why_job_ends = false;
  bool suspends_only_first_host = false;
  // It ends the whole job if what command_inside gives is killed.
  bool ends_job_with_killed_task = false;
  // JAX and Lightning find their rank in its variables.
  bool is_known_to_frameworks = false;
};

struct SchedulerEnding {
  std::string text;
  bool may_follow_from_lost_host = false;
  std::string_view advice_on_lost_host;  // for a job that could have gone on without it
};

// Another launcher has started xrun several times, and each would start the whole job.
struct ExtraLaunchers {
  bool must_end = false;
  std::optional<std::string> explanation;  // only one of them has it
};

// Holds no state. Its functions read variables and files and contact nobody, unless they say so.
// The defaults follow the traits, so a simple scheduler overrides nothing.
class Scheduler {
 public:
  // Stands in outside a scheduler's job, and gives every default.
  static const Scheduler* const none;

  constexpr explicit Scheduler(const SchedulerTraits& its_traits) : traits(its_traits) {}
  virtual ~Scheduler() = default;

  const SchedulerTraits traits;

  // The job

  virtual bool has_allocation(const Environment& environment) const;
  // Throws an Error with the bad-input status, naming the file and line, or the variable.
  virtual Allocation read_allocation(const Environment& environment) const;
  // Without the ".server" that may follow it. Empty if there is none.
  std::string job_id(const Environment& environment) const;
  bool is_task(const Environment& environment) const;
  // In a part of the job, from which agents may not get all that the job holds.
  virtual bool is_inside_step(const Environment&) const { return false; }
  // May block for up to 2.5 s. Nothing if the job goes on, or the scheduler does not answer.
  virtual std::optional<SchedulerEnding> ask_why_job_ends(const Environment&) const { return {}; }

  // Looking in from outside, with none of the job's variables

  // Whether its commands are installed, and `name` has the form of its jobs' names.
  virtual bool may_know_job(std::string_view /*name*/, const Environment&) const { return false; }
  // May block. Nothing if it lists no such job; throws if it does not answer.
  virtual std::optional<ListedJob> look_up_job(std::string_view /*name*/,
                                               const Environment&) const {
    return {};
  }
  // Runs `argv` on one of the job's hosts, beside whatever runs there, with stdin and stdout.
  virtual StartCommand command_inside(const ListedJob&, const std::string& /*host*/,
                                      const std::vector<std::string>& /*argv*/,
                                      const Environment&) const {
    return {};
  }

  // The time limit

  // As the job's variables give it.
  virtual std::optional<WallTime> limit_at_start(const Environment&) const { return {}; }
  // May block for some seconds.
  virtual JobStanding ask_for_standing(const Environment& environment) const;
  // May block. Has a job run again whose standing shows no obstacle, or throws. May give a remark
  // for the user.
  virtual std::string requeue(const JobStanding&, const Environment&) const { return ""; }

  // Starting agents

  // Changes `routes`, which are local or ssh, where its starter is to be used: by default, for the
  // allocation's other hosts. If the user has `insisted` on it, refuses a host that it cannot
  // reach.
  virtual std::vector<Route> choose_routes(const std::vector<Host>& hosts,
                                           std::vector<Route> routes, bool insisted,
                                           const Environment& environment) const;
  // These nodes, each with the name by which the allocation knows its host.
  std::vector<std::pair<int, std::string>> names_in_allocation(
      const std::vector<Host>& hosts, const std::vector<int>& nodes,
      const Environment& environment) const;
  // Nothing unless this process is in one of several tasks that were started together. May block.
  virtual std::optional<ExtraLaunchers> find_extra_launchers(const Environment&) const {
    return {};
  }

  // GPUs

  // This host's, if it names them in a variable of its own. Indexes count in PCI bus order.
  virtual std::vector<std::string> granted_gpus(const Environment&) const { return {}; }
  // The same for each of these hosts, if it tells the first host about all. Otherwise empty.
  virtual std::vector<std::vector<std::string>> gpus_by_host(const std::vector<Host>&,
                                                             const Environment&) const {
    return {};
  }
  // Where it says how many, but not which.
  virtual std::optional<int> granted_gpu_count(const Environment&) const { return {}; }
  // This task has GPUs, whether or not CUDA_VISIBLE_DEVICES and its kin list them.
  virtual bool task_has_gpus(const Environment&) const { return false; }

  // Variables

  virtual bool is_host_variable(std::string_view name, const Environment& environment) const;
  // These two change the agent's variables into a rank's: first for the node, then for each rank.
  virtual void describe_node(const RankMap&, int /*node*/,
                             const std::vector<std::string>& /*hosts*/, Environment&) const {}
  virtual void describe_rank(int /*rank*/, int /*local_rank*/, Environment&) const {}

  // Advice for messages

  virtual std::string advice_on_slots(int slots_per_host) const;
  virtual std::string advice_on_leaving_step() const { return ""; }

 protected:
  // "SGE job 7", or "the SGE job" with no id.
  std::string describe_job(const Variable& id) const;
  std::string describe_job(const Environment& environment) const;
  // Route::scheduler for a host of the allocation. Any other keeps its route, or is refused.
  Route route_to(const Host& host, Route otherwise, const HostIndex& allocated,
                 bool insisted) const;
};

}  // namespace xrun
