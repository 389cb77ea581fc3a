#include "scheduler_adapters/ssh/ssh_starter.hpp"

#include <csignal>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/remote_shell/remote_shell_process.hpp"
#include "scheduler_adapters/ssh/libssh2_agent_process.hpp"
#include "scheduler_adapters/ssh/ssh_agent_process.hpp"

namespace xrun {
namespace {

// Lets the ssh program take over from libssh2.
struct ReplaceableAgentProcess : AgentProcess {
  std::string name() const override { return current->name(); }
  std::string last_words() const override { return current->last_words(); }
  Cause cause() const override { return current->cause(); }
  void cancel() override { current->cancel(); }
  void abandon() override { current->abandon(); }

  std::unique_ptr<AgentProcess> current;
};

class SshStarter : public Starter {
 public:
  SshStarter(const StartContext& context, SshMethod method, ssh::Overrides overrides)
      : context_(context),
        method_(method),
        overrides_(std::move(overrides)),
        late_names_(
            std::make_shared<ssh::LateNames>(context.loop, context.start_timeout, context.say)) {}

  void start(const std::vector<int>& nodes) override {
    // Hosts that start together share one reading of the user's files.
    const auto setup = std::make_shared<ssh::UserSetup>(context_.environment, overrides_);
    for (const int node : nodes) {
      const ssh::RemoteCommand remote{context_.hosts[node],
                                      "exec " + shell_word(context_.agent_path),
                                      context_.write_ticket(node, Route::ssh)};
      context_.processes.add({node}, [&](AgentProcess::OnEnd on_end) {
        if (method_ == SshMethod::program) return run_program(remote, true, std::move(on_end));
        return run_libssh2(remote, setup, std::move(on_end));
      });
    }
  }

 private:
  std::unique_ptr<AgentProcess> run_program(const ssh::RemoteCommand& remote, bool wait_for_name,
                                            AgentProcess::OnEnd on_end) const {
    return std::make_unique<ssh::SshAgentProcess>(
        context_.loop, workers_.look_ups, wait_for_name ? late_names_ : nullptr,
        ssh::program_command(remote.host, remote.command, context_.environment, overrides_),
        remote.input, std::move(on_end));
  }

  std::unique_ptr<AgentProcess> run_libssh2(const ssh::RemoteCommand& remote,
                                            const std::shared_ptr<ssh::UserSetup>& setup,
                                            AgentProcess::OnEnd on_end) const {
    auto process = std::make_unique<ReplaceableAgentProcess>();
    auto on_give_up = [this, &current = process->current, remote, on_end](const std::string& reason,
                                                                          bool looked_up_name) {
      if (method_ == SshMethod::libssh2) {
        on_end(fmt::format("libssh2: {}; try --launcher ssh", reason));
      } else if (!find_in_path("ssh", context_.environment)) {
        on_end(fmt::format("libssh2: {}; and there is no ssh program in PATH", reason));
      } else {
        current = run_program(remote, !looked_up_name, on_end);
      }
    };
    process->current = std::make_unique<ssh::Libssh2AgentProcess>(
        context_.loop, workers_, setup, late_names_, remote, std::move(on_end),
        std::move(on_give_up));
    return process;
  }

  const StartContext& context_;
  SshMethod method_;
  ssh::Overrides overrides_;
  std::shared_ptr<ssh::LateNames> late_names_;
  ssh::Workers workers_;
};

class RemoteShellStarter : public Starter {
 public:
  RemoteShellStarter(const StartContext& context, ssh::Overrides overrides)
      : context_(context), overrides_(std::move(overrides)) {}

  void start(const std::vector<int>& nodes) override {
    for (const int node : nodes) {
      context_.processes.add({node}, [&](AgentProcess::OnEnd on_end) {
        return std::make_unique<RemoteShellProcess>(
            context_.loop,
            remote_command(context_.hosts[node], {context_.agent_path}, context_.environment,
                           overrides_),
            context_.write_ticket(node, Route::ssh), std::move(on_end));
      });
    }
  }

 private:
  const StartContext& context_;
  ssh::Overrides overrides_;
};

}  // namespace

// A remote shell gets HOST WORD..., as from Open MPI. The words are a shell's command, but an
// ordinary path is left bare, for wrappers that use no shell.
StartCommand remote_command(const Host& host, std::vector<std::string> words,
                            const Environment& environment, const ssh::Overrides& overrides) {
  for (std::string& word : words) {
    if (to_lower(word).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789/._+-") != word.npos)
      word = shell_word(word);
  }
  if (ssh::as_invocation(overrides))
    return ssh::program_command(host, "exec " + join(words, " "), environment, overrides);
  std::vector<std::string> argv = overrides.remote_shell;
  argv.push_back(host.user.empty() ? host.name : host.user + "@" + host.name);
  argv.insert(argv.end(), words.begin(), words.end());
  return {.name = overrides.shell_name(),
          .argv = std::move(argv),
          .environment = environment,
          .cancel_signal = SIGTERM,
          .dies_with_launcher = true};
}

std::unique_ptr<Starter> make_ssh_starter(const StartContext& context, SshMethod method,
                                          const ssh::Overrides& overrides) {
  if (!ssh::as_invocation(overrides))
    return std::make_unique<RemoteShellStarter>(context, overrides);
  if (overrides.has_own_shell()) method = SshMethod::program;
  return std::make_unique<SshStarter>(context, method, overrides);
}

}  // namespace xrun
