// A job ends at its first fault. So each host is examined by a job of its own, the hosts call each
// other while those jobs run, and only then do the sound ones run one job together.
#include "launcher/doctor/doctor.hpp"

#include <unistd.h>

#include <csignal>

#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/child_job.hpp"
#include "launcher/doctor/host_names.hpp"
#include "launcher/doctor/report.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun::doctor {
namespace {

constexpr int most_starting_at_once = 32;
// Hosts that are slower than this stop holding up the others.
constexpr Duration usual_start = 3s;
constexpr Duration warn_after = 10s;

// A deadline that was turned off is still one here.
Duration at_most(Duration given, Duration most) {
  return given > 0s ? std::min(given, most) : most;
}

class Doctor {
 public:
  Doctor(const Options& options, const Plan& plan, const Environment& environment)
      : options_(options),
        plan_(plan),
        environment_(environment),
        timeout_(
            at_most(options.timeout, options.start_timeout > 0s ? options.start_timeout : 60s)),
        rank_program_(plan.agent_path.substr(0, plan.agent_path.rfind('/') + 1) + "xrun-examine") {
    found_.hosts.resize(plan.nodes.size());
    for (const auto& program : options.programs) {
      if (program.argv.empty()) continue;
      const std::string name = subject_for(program.argv[0]);
      if (std::ranges::count(found_.programs, name) == 0) found_.programs.push_back(name);
    }
  }

  Examination examine() {
    const size_t needed = 2 * plan_.nodes.size() + 32;
    if (const size_t limit = raise_open_file_limit(); limit < needed) {
      fail("examining {} takes {} open files, but the hard limit (ulimit -Hn) is {}",
           count_of(plan_.ranks.nodes(), "host"), needed, limit);
    }
    examine_each_host();
    let_hosts_call_each_other();
    end_host_jobs();
    run_allreduce();
    return std::move(found_);
  }

 private:
  // The user's job, cut down to these nodes. With `one_each`, a program has one rank.
  Options job_on(const std::vector<int>& nodes, bool one_each) const {
    Options job = options_;
    std::vector<int> ranks(job.programs.size());
    Allocation hosts{.source = plan_.allocation.source};
    for (const int node : nodes) {
      for (const int rank : plan_.ranks.ranks_on(node)) {
        int& count = ranks[program_of(plan_.launch.programs, rank)];
        count = one_each ? 1 : count + 1;
      }
      hosts.hosts.emplace_back(plan_.nodes[node]).slots = plan_.ranks.local_size(node);
    }
    if (one_each || nodes.size() < plan_.nodes.size()) {
      for (size_t i = 0; i < ranks.size(); ++i) job.programs[i].ranks = ranks[i];
      std::erase_if(job.programs, [](const auto& program) { return program.ranks == 0; });
      job.hosts = std::move(hosts);
      job.torchrun = {};
      job.placement = {.map_by = options_.placement.map_by};
      // Left alone, a job of one node might do without the scheduler's starter, whose limits
      // and GPUs are the point.
      const auto by_scheduler = [&](int node) { return plan_.routes[node] == Route::scheduler; };
      if (std::ranges::all_of(nodes, by_scheduler) &&
          !plan_.scheduler->traits.starter.falls_back_on_ssh())
        job.start_method = start_method_of(*plan_.scheduler);
    }
    if (job.cpus.per_unit > 0) job.cpus.overload = true;  // the plan has guessed the hosts' units
    job.input_rank = 0;
    job.tag_output = job.timestamp_output = job.verbose = false;
    job.merge_stderr = job.cpus.report = false;
    job.shown_ranks.reset();
    job.fold_output = false;
    job.output_directory.reset();
    job.torchrun.join.reset();
    job.torchrun.logs = {};
    job.torchrun.for_ranks.log_folder.clear();
    job.report = job.html_report = std::nullopt;
    job.start_timeout = timeout_;
    job.init_timeout = at_most(job.init_timeout, 2 * timeout_);
    job.stall_timeout = at_most(job.stall_timeout, timeout_);
    job.heartbeat_timeout = at_most(job.heartbeat_timeout, 2 * timeout_);
    job.grace = at_most(job.grace, 2s);
    job.timeout = 0s;
    job.preload.clear();
    job.forbid_restarts();
    return job;
  }

  std::string scope_of_calls() const {
    if (plan_.nodes.size() == 1) return "none";
    return plan_.is_all_here() && options_.nics.empty() ? "loopback" : "network";
  }

  void start_host_job(int node) {
    Options job = job_on({node}, true);
    if (job.gpu_binding == GpuBinding::isolate) job.gpu_binding = GpuBinding::shared;
    for (auto& program : job.programs) {
      program.argv.insert(
          program.argv.begin(),
          {rank_program_, std::string(findings_format), "host",
           fmt::format("{}ms", timeout_.count()), scope_of_calls(), std::to_string(job.ports.first),
           std::to_string(job.ports.last), join(job.nics, ",")});
    }
    const auto keep = [this, node](FindingLine line) {
      if (std::holds_alternative<Listening>(line.finding) ||
          std::holds_alternative<CallsDone>(line.finding)) {
        job_of_[node]->allow_any_time();
      }
      found_.hosts[node].findings.list.push_back(std::move(line.finding));
    };
    job_of_.push_back(&jobs_.emplace_back(job, environment_, keep, jobs_));
    job_of_.back()->allow(2 * timeout_ + 10s);
  }

  std::vector<int> running() const {
    std::vector<int> nodes;
    for (int node = 0; node < std::ssize(job_of_); ++node) {
      if (!job_of_[node]->ended()) nodes.push_back(node);
    }
    return nodes;
  }

  template <typename Awaited>
  std::vector<int> running_without() const {
    std::vector<int> nodes = running();
    std::erase_if(nodes, [&](int node) { return found_.hosts[node].findings.has<Awaited>(); });
    return nodes;
  }

  void examine_each_host() {
    // Each job holds one of the ports while it starts, and this host's rank may hold another.
    const PortRange ports = options_.ports;
    const bool few_ports = ports.first != 0;
    const int width = few_ports ? std::clamp(ports.last - ports.first, 1, most_starting_at_once)
                                : most_starting_at_once;
    wait_for("the examination of", [&] {
      int starting = std::ranges::count_if(running_without<Listening>(), [&](int node) {
        return few_ports || job_of_[node]->age() < usual_start;
      });
      for (; starting < width && job_of_.size() < plan_.nodes.size(); ++starting) {
        start_host_job(static_cast<int>(job_of_.size()));
      }
      return running_without<Listening>();
    });
  }

  void let_hosts_call_each_other() {
    const std::vector<int> nodes = running();
    const int count = static_cast<int>(nodes.size());
    for (int position = 0; position < count; ++position) {
      std::string orders;
      for (const int other : positions_to_call(position, count)) {
        const int node = nodes[other];
        for (const Endpoint& endpoint : found_.hosts[node].findings.all<Endpoint>()) {
          orders += to_line(node, endpoint);
        }
        found_.hosts[nodes[position]].called.push_back(node);
      }
      job_of_[nodes[position]]->send(orders + to_line(0, EndOfEndpoints{}));
      job_of_[nodes[position]]->allow(timeout_ + 10s);
    }
    wait_for("calls from", [&] { return running_without<CallsDone>(); });
  }

  void end_host_jobs() {
    for (ChildJob& job : jobs_) {
      job.end_input();
      job.allow(timeout_ + 15s);
    }
    wait_for("the end of the examination of", [&] { return running(); });
    for (size_t node = 0; node < job_of_.size(); ++node) {
      HostExamination& host = found_.hosts[node];
      host.job = job_of_[node]->outcome();
      if (!host.job.failed && !host.findings.has<CallsDone>()) {
        host.job = {true,
                    {Diagnostic(rank_program_ + " ended without a report", Cause::wrong_program)}};
      }
    }
    job_of_.clear();
    jobs_.clear();
  }

  void run_allreduce() {
    const std::vector<int> cut_off = nodes_behind(broken_pairs(found_));
    std::vector<int>& nodes = found_.allreduce_nodes;
    for (int node = 0; node < plan_.ranks.nodes(); ++node) {
      const HostExamination& host = found_.hosts[node];
      const bool is_refused = options_.gpu_binding != GpuBinding::none &&
                              host.findings.has<GpuFault>(GpuFault::Kind::of_job);
      if (!host.job.failed && !is_refused && std::ranges::count(cut_off, node) == 0)
        nodes.push_back(node);
    }
    if (nodes.empty()) return;
    Options options = job_on(nodes, false);
    options.doctor = false;  // so that its agents check the GPUs, as the real job's would
    for (auto& program : options.programs)
      program.argv = {rank_program_, std::string(findings_format), "allreduce"};
    const auto keep = [&](FindingLine line) {
      if (line.node >= std::ssize(nodes)) return;
      found_.hosts[nodes[line.node]].findings.list.push_back(std::move(line.finding));
    };
    ChildJob& job = jobs_.emplace_back(options, environment_, keep, jobs_);
    job.end_input();
    job.allow(5 * timeout_ + 10s);
    wait_for("the allreduce on", [&] { return job.ended() ? std::vector<int>() : nodes; });
    found_.allreduce_job = job.outcome();
  }

  // Serves the jobs until no node is awaited.
  void wait_for(std::string_view what, const std::function<std::vector<int>()>& awaited) {
    auto warning = Clock::now() + warn_after;
    for (std::vector<int> nodes; !(nodes = awaited()).empty();) {
      if (Clock::now() > warning) {
        const WaitReport wait{fmt::format("{} {}", what, fold_hosts(plan_, nodes))};
        write_all(STDERR_FILENO, as_message(wait.as_warning()));
        warning = Clock::time_point::max();
      }
      std::vector<pollfd> watched;
      for (const ChildJob& job : jobs_) job.watch(watched);
      poll(watched.data(), watched.size(), 100);
      for (ChildJob& job : jobs_) job.advance();
    }
  }

  const Options& options_;
  const Plan& plan_;
  const Environment& environment_;
  Duration timeout_;
  std::string rank_program_;
  Examination found_;
  std::list<ChildJob> jobs_;
  std::vector<ChildJob*> job_of_;
};

}  // namespace
}  // namespace xrun::doctor

namespace xrun {

DoctorReport run_doctor(const Options& options, const Plan& plan, const Environment& environment) {
  signal(SIGCHLD, SIG_DFL);  // ignored, it would take the jobs' statuses with it
  const doctor::Examination found = doctor::Doctor(options, plan, environment).examine();
  const std::vector<doctor::Check> checks = doctor::make_checks(plan, found);
  return {options.json ? doctor::as_json(plan, found, checks) : doctor::as_text(plan, checks),
          doctor::job_can_run(checks)};
}

}  // namespace xrun
