// pbs_tmrsh passes on only its arguments, and brings back only the exit status. The task reads
// /dev/null and writes to the job's own output. So the ticket waits in a private file in the user's
// home, which the task opens as its stdin and removes.
#include "scheduler_adapters/pbs/tmrsh.hpp"

#include <csignal>
#include <utility>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/pbs/ticket_file.hpp"

namespace xrun {
namespace {

constexpr int status_without_file = 66;

// PBS's own programs read this file too, since a job's PATH often lacks them.
std::string pbs_prefix(const Environment& environment) {
  constexpr std::string_view setting = "PBS_EXEC=";
  if (auto prefix = lookup(environment, "PBS_EXEC")) return std::move(*prefix);
  const std::string path = lookup(environment, "PBS_CONF_FILE").value_or("/etc/pbs.conf");
  const std::string config = read_file(path, 1 << 20).value_or("");
  std::string prefix;
  for (const std::string_view line : split(config, '\n')) {
    if (trim(line).starts_with(setting)) prefix = trim(line).substr(setting.size());
  }
  return prefix;
}

std::string home_for_tickets(const Environment& environment) {
  const Variable home = first_variable(environment, {"HOME"});
  if (!home.value.starts_with('/')) fail("pbs_tmrsh needs HOME, for the agent's ticket");
  return std::string(home.value);
}

class TmrshProcess : public AgentProcess {
 public:
  TmrshProcess(const StartContext& context, const std::string& tmrsh, const std::string& host,
               const std::shared_ptr<TicketSweeper>& sweeper, const std::string& ticket,
               OnEnd on_end)
      : file_(std::in_place, sweeper, ticket),
        on_end_(std::move(on_end)),
        // A signal to pbs_tmrsh does not reach its task.
        process_(context.loop,
                 {.name = "pbs_tmrsh",
                  .argv = ignoring_user_signals({tmrsh, host, "/bin/sh", "-c", script(), "sh",
                                                 file_->path(), context.agent_path}),
                  .environment = context.environment,
                  .cancel_signal = SIGTERM,
                  .dies_with_launcher = true},
                 "", std::bind_front(&TmrshProcess::take_end, this)) {}

  std::string name() const override { return process_.name(); }
  Cause cause() const override { return process_.cause(); }
  void abandon() override { process_.abandon(); }

  void cancel() override {
    file_.reset();
    process_.cancel();
  }

  std::string last_words() const override {
    const std::optional<int> code = process_.exit_code();
    if (code == status_without_file)
      return "that host does not share this one's home directory, where the ticket is";
    if (code == exit_status::not_found) return "xrun-agent is not at the same path there";
    const std::string own = process_.last_words();
    return own.empty() && code ? "the reason is in the PBS job's error output" : own;
  }

 private:
  static std::string script() {
    return fmt::format(R"([ -r "$1" ] || exit {}; exec <"$1"; command -p rm -f "$1"; exec "$2")",
                       status_without_file);
  }

  void take_end(const std::string& how) {
    file_.reset();
    std::exchange(on_end_, {})(how);
  }

  std::optional<TicketFile> file_;
  OnEnd on_end_;
  SpawnedAgentProcess process_;
};

class TmrshStarter : public Starter {
 public:
  TmrshStarter(const Scheduler& scheduler, const StartContext& context)
      : scheduler_(scheduler), context_(context) {}

  void start(const std::vector<int>& nodes) override {
    const std::string tmrsh = find_tmrsh(context_.environment).value_or("pbs_tmrsh");
    // It compares the name with the lines of PBS_NODEFILE.
    for (const auto& host :
         scheduler_.names_in_allocation(context_.hosts, nodes, context_.environment)) {
      const int node = host.first;
      context_.processes.add({node}, [&](AgentProcess::OnEnd on_end) {
        return std::make_unique<TmrshProcess>(context_, tmrsh, host.second, sweeper(),
                                              context_.write_ticket(node, Route::scheduler),
                                              std::move(on_end));
      });
    }
  }

 private:
  // One serves all the files, and ends with the last.
  std::shared_ptr<TicketSweeper> sweeper() {
    std::shared_ptr<TicketSweeper> shared = sweeper_.lock();
    if (shared) return shared;
    sweeper_ = shared = std::make_shared<TicketSweeper>(home_for_tickets(context_.environment));
    return shared;
  }

  const Scheduler& scheduler_;
  const StartContext& context_;
  std::weak_ptr<TicketSweeper> sweeper_;
};

}  // namespace

std::optional<std::string> find_tmrsh(const Environment& environment) {
  if (auto path = find_in_path("pbs_tmrsh", environment)) return path;
  const std::string prefix = pbs_prefix(environment);
  return prefix.empty() ? std::nullopt : find_in_path("pbs_tmrsh", {{"PATH", prefix + "/bin"}});
}

std::unique_ptr<Starter> make_tmrsh_starter(const Scheduler& scheduler,
                                            const StartContext& context) {
  return std::make_unique<TmrshStarter>(scheduler, context);
}

}  // namespace xrun
