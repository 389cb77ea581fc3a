#include "scheduler_adapters/ssh/ssh_program.hpp"

#include <csignal>
#include <vector>

#include "common/error.hpp"
#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun::ssh {
namespace {

std::optional<Cause> cause_in_words_of_ssh(const std::string& last_words) {
  if (to_lower(last_words).find("host key") != std::string::npos) return Cause::host_key;
  if (last_words.find("Permission denied (") != std::string::npos) return Cause::login_refused;
  return std::nullopt;
}

}  // namespace

StartCommand program_command(const Host& host, const std::string& remote_command,
                             Environment environment, const Overrides& overrides) {
  const Invocation ssh = as_invocation(overrides).value_or(Invocation{});
  // For each setting, the first value wins.
  std::vector<std::string> argv = {ssh.program, "-T", "-x"};
  if (!host.user.empty()) argv.insert(argv.end(), {"-l", host.user});
  if (const int port = host.port != 0 ? host.port : overrides.port.value_or(0))
    argv.insert(argv.end(), {"-p", std::to_string(port)});
  if (overrides.identity_file) argv.insert(argv.end(), {"-i", *overrides.identity_file});
  // The user's come before IgnoreUnknown, so that ssh names a mistyped one.
  for (const std::string& option : ssh.options) argv.insert(argv.end(), {"-o", option});
  argv.insert(argv.end(), ssh.flags.begin(), ssh.flags.end());
  for (const std::string_view option : fixed_options)
    argv.insert(argv.end(), {"-o", std::string(option)});
  argv.insert(argv.end(), {"--", host.name, remote_command});

  // The ssh that reaches a jump host does not inherit BatchMode, and could open a window to ask.
  for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "SSH_ASKPASS"}) environment.erase(name);
  environment["SSH_ASKPASS_REQUIRE"] = "never";

  return {.name = "ssh",
          .argv = std::move(argv),
          .environment = std::move(environment),
          .cancel_signal = SIGTERM,
          .dies_with_launcher = true,
          .cause_in = cause_in_words_of_ssh};
}

std::optional<Destination> direct_destination(StartCommand command) {
  command.argv.insert(command.argv.begin() + 1, "-G");
  std::string settings;
  try {
    settings =
        capture_output(std::move(command.argv), std::move(command.environment), 10s).value_or("");
  } catch (const Error&) {
    return std::nullopt;
  }
  Destination destination;
  for (const std::string_view line : split(settings, '\n')) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() < 2) continue;
    const std::string_view keyword = words[0];
    const std::string_view value = words[1];
    if ((keyword == "proxyjump" || keyword == "proxycommand") && value != "none") {
      return std::nullopt;
    }
    if (keyword == "hostname") destination.name = value;
    if (keyword == "addressfamily" && value != "any") {
      destination.family = value == "inet" ? AF_INET : AF_INET6;
    }
  }
  if (destination.name.empty()) return std::nullopt;
  return destination;
}

}  // namespace xrun::ssh
