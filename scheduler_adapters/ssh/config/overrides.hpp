#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace xrun::ssh {

// From the command line, for all hosts. They mean what ssh's own -p, -i and -o mean.
struct Overrides {
  std::optional<int> port;
  std::optional<std::string> identity_file;
  std::vector<std::string> options;
  std::vector<std::string> remote_shell;  // in place of ssh; empty: none

  // The program, without its folder.
  std::string shell_name() const;
  // It is more than plain "ssh", for which libssh2 may stand in.
  bool has_own_shell() const;
};

// The form of an --ssh-option. Whether its key exists is for ssh to say.
void check_option(std::string_view who, std::string_view option);

// With these, ssh does not prompt, and relays its stdin to the agent.
inline constexpr std::string_view fixed_options[] = {
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RequestTTY=no",
    // Old versions lack the options below. Naming just those would replace the user's own list.
    "IgnoreUnknown=*",
    "RemoteCommand=none",
    "StdinNull=no",
    "SessionType=default",
    "ForkAfterAuthentication=no",
};

// What the user's options and remote shell ask of ssh.
struct Invocation {
  std::string program = "ssh";
  std::vector<std::string> options;    // for -o
  std::vector<std::string> flags;      // the others, with their values
  std::vector<std::string> overruled;  // left out, since they contradict the fixed options
};

// Nothing if the remote shell is not ssh.
std::optional<Invocation> as_invocation(const Overrides& overrides);

}  // namespace xrun::ssh
