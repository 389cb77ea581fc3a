// How their parameters say to reach a host.
#include <algorithm>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

// Open MPI takes alternatives, as in "ssh : rsh", and uses the first that is installed.
std::vector<std::string> shell_command(const LauncherParameter& given,
                                       const Environment& environment) {
  std::vector<std::string> words = split_quoted(given.who, given.text);
  std::vector<std::vector<std::string>> commands(1);
  if (words.size() == 1 && !words[0].starts_with('/')) {
    for (const std::string_view program : split(words[0], ':'))
      commands.push_back({std::string(program)});
  } else {
    for (std::string& word : words) {
      if (word == ":") {
        commands.emplace_back();
      } else {
        commands.back().push_back(std::move(word));
      }
    }
  }
  std::erase_if(commands,
                [](const auto& command) { return command.empty() || command[0].empty(); });
  if (commands.empty()) refuse_input("{} names no program: {}", given.who, quote(given.text));
  const auto found = std::ranges::find_if(commands, [&](const auto& command) {
    return find_in_path(command[0], environment).has_value();
  });
  return found != commands.end() ? *found : commands.front();
}

// As flags and their values, if they are all -o, -p or -i. libssh2 can then stand in for ssh.
std::optional<std::vector<std::pair<std::string, std::string>>> as_ssh_settings(
    const std::vector<std::string>& words) {
  std::vector<std::pair<std::string, std::string>> settings;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string flag = words[i].substr(0, 2);
    const bool touching = words[i].size() > 2;
    if (!is_among_flags(flag, "-o -p -i") || (!touching && i + 1 == words.size()))
      return std::nullopt;
    std::string text = touching ? words[i].substr(2) : words[++i];
    settings.emplace_back(flag, std::move(text));
  }
  return settings;
}

void take_ssh_setting(Translation& t, const std::string& flag, const std::string& text) {
  const ssh::Overrides& ssh = t.options.ssh;
  if (flag == "-o") {
    // ssh keeps the first value for a key, so those of xrun's own flags win.
    t.as_own("--ssh-option", text);
  } else if (flag == "-p" ? !ssh.port : !ssh.identity_file) {
    t.read_flags({flag, text});
  }
}

}  // namespace

bool is_schedulers_launcher(std::string_view name) {
  return is_word_of("slurm srun sge qrsh lsf blaunch pbs pbsdsh", name);
}

void start_by_ssh(Translation& t, const Environment& environment) {
  if (detect_scheduler(environment) == Scheduler::none) return;
  t.as_own("--launcher", "ssh");
  t.options.forks_on_this_host = true;
}

void choose_start_method(Translation& t, const Environment& environment) {
  const std::string name = to_lower(t.value());
  // Intel's fork never runs another host's ranks here, as MPICH's does.
  if (name == "fork" && t.flag().find("I_MPI_") != std::string::npos) return;
  if (name == "fork") return t.as_own("--launcher", "local");
  if (is_schedulers_launcher(name)) return;
  if (name != "ssh" && name != "rsh") {
    refuse_input("{} takes ssh, rsh, fork or a scheduler that xrun knows, not {}", t.flag(),
                 quote(name));
  }
  start_by_ssh(t, environment);
  if (name == "rsh" && t.options.ssh.remote_shell.empty() &&
      find_parameter(t.mpirun.parameters, shell_parameters) == nullptr) {
    t.as_own("--remote-shell", "rsh");
  }
}

void choose_remote_shell(Translation& t, const Environment& environment) {
  const LauncherParameter* shell = find_parameter(t.mpirun.parameters, shell_parameters);
  const LauncherParameter* arguments =
      find_parameter(t.mpirun.parameters, shell_argument_parameters);
  std::vector<std::string> words = {"ssh"};
  if (shell != nullptr) words = shell_command(*shell, environment);
  if (arguments != nullptr) {
    std::ranges::move(split_quoted(arguments->who, arguments->text), std::back_inserter(words));
  }
  if (const auto settings = words[0] == "ssh" ? as_ssh_settings(words) : std::nullopt) {
    for (const auto& [flag, text] : *settings) take_ssh_setting(t, flag, text);
    return;
  }
  std::ranges::transform(words, words.begin(), shell_word);
  t.as_own("--remote-shell", join(words, " "));
}

}  // namespace xrun
