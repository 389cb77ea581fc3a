#pragma once

#include <algorithm>

#include "common/limits.hpp"
#include "launcher/plan/placement.hpp"
#include "launcher/plan/torchrun_options.hpp"
#include "rendezvous/protocol/job_messages.hpp"
#include "scheduler_adapters/routes.hpp"
#include "scheduler_adapters/ssh/config/overrides.hpp"

namespace xrun {

// What was given for one of the programs joined by ':'.
struct ProgramOptions {
  int ranks = 0;  // 0: not given
  std::vector<std::string> argv;
  std::vector<std::string> exports;
  std::optional<std::string> directory;
  // After a ':'. Those before the first program are the job's.
  std::optional<std::string> host_list;
  std::optional<std::string> hostfile;

  bool names_hosts() const { return host_list || hostfile; }
};

// How the job's hosts may change between attempts.
struct MembershipOptions {
  int spare_nodes = 0;
  int largest_size = 0;  // --max-np; 0: not given
  std::optional<std::string> discovery_script;
  std::optional<std::string> health_check;
  std::optional<Duration> elastic_timeout;
  // How long a host is left out after one failure, and after many.
  Duration first_cooldown = 2s;
  Duration longest_cooldown = 10min;

  // By hosts that xrun itself finds and starts agents on.
  bool may_grow() const { return largest_size > 0 || discovery_script; }
  int most_ranks() const { return largest_size > 0 ? largest_size : max_ranks; }
};

// A deadline, and the setting that changes it.
struct NamedLimit {
  Duration time{};  // 0: none
  std::string setting;
};

struct Options {
  // Set by --help and --version: print it and do nothing else.
  std::optional<std::string> answer;

  // About flags that were taken but do not do all that they seem to.
  std::vector<std::string> remarks;

  std::vector<ProgramOptions> programs;
  std::optional<std::string> host_list;
  std::optional<std::string> hostfile;
  std::optional<Allocation> hosts;  // of a job that xrun makes for itself; they replace all others
  PlacementRules placement;
  std::optional<int> universe_size;

  StartMethod start_method = StartMethod::automatic;
  bool forks_on_this_host = false;  // even where ssh was asked for, as Hydra does
  ssh::Overrides ssh;
  std::vector<std::string> srun_arguments;
  std::optional<std::string> agent_path;
  int fanout = 32;
  std::vector<std::string> nics;
  PortRange ports;
  std::optional<std::string> key_file;

  GpuBinding gpu_binding = GpuBinding::shared;
  std::optional<int> gpus_per_rank;
  bool use_all_gpus = false;
  CpuPlacement cpus;

  std::vector<std::string> exports;  // NAME or NAME=VALUE
  bool forwards_environment = true;
  Environment path_prefixes;  // folders to put in front of the ranks' PATH and its kin
  std::vector<std::string> preload;
  bool tf_config = false;
  bool horovod_on_mpi = false;
  std::optional<std::string> directory;
  std::optional<int> input_rank = 0;
  bool tag_output = false;
  bool timestamp_output = false;
  bool merge_stderr = false;
  std::optional<RankSet> shown_ranks;  // nothing: all
  bool fold_output = false;
  std::optional<std::string> output_directory;

  // 0 turns one off.
  Duration start_timeout = 60s;
  Duration init_timeout = 5min;
  Duration stall_timeout = 30min;
  Duration heartbeat_timeout = 30s;
  Duration grace = 10s;
  Duration timeout = 0s;
  bool start_timeout_is_chosen = false;
  bool init_timeout_is_chosen = false;
  bool stall_timeout_is_chosen = false;
  bool watch = true;

  TorchrunOptions torchrun;

  int max_restarts = 0;
  int min_ranks = 0;  // 0: the job needs every host
  MembershipOptions membership;

  int checkpoint_signal = 0;      // 0: none
  Duration checkpoint_lead = 0s;  // before the time limit
  bool requeue = false;
  int max_requeues = 100;
  bool is_rerun = false;  // of a job that the scheduler has requeued, whose files are to be kept

  bool verbose = false;
  bool show_plan = false;
  bool dry_run = false;
  bool doctor = false;
  bool json = false;
  bool status = false;
  std::optional<std::string> status_job;
  bool stacks = false;
  bool follow = false;
  std::optional<std::string> report;
  std::optional<std::string> html_report;

  int most_nodes() const { return torchrun.join ? torchrun.join->nodes.most : max_hosts; }
  // For a job that has too few. Hosts that others must bring up get longer than agents do.
  NamedLimit time_to_wait_for_hosts() const;
  // The same before the job has begun, when nothing else keeps --timeout.
  NamedLimit time_to_wait_for_first_hosts() const;
  // What in the layout gives a new host no number of ranks. Empty if nothing does.
  std::string_view obstacle_to_growth() const;
  // For a job that xrun runs for its own purposes.
  void forbid_restarts() {
    max_restarts = min_ranks = 0;
    membership = {};
    checkpoint_signal = 0;
    requeue = false;
  }

  bool has_hosts_for_one_program() const {
    return !hosts && std::ranges::any_of(programs, &ProgramOptions::names_hosts);
  }
  // The job's hosts are the first program's own if another has its own too.
  bool has_own_hosts(const ProgramOptions& program) const {
    return program.names_hosts() || (&program == &programs.front() && (host_list || hostfile) &&
                                     has_hosts_for_one_program());
  }
};

}  // namespace xrun
