#include "scheduler_adapters/ssh/config/overrides.hpp"

#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/config/host_settings.hpp"
#include "scheduler_adapters/ssh/ssh_program.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

std::optional<ssh::Invocation> invocation_of(std::string_view shell) {
  const std::vector<std::string_view> words = split_words(shell);
  return ssh::as_invocation({.remote_shell = {words.begin(), words.end()}});
}

}  // namespace

TEST_CASE("a remote shell is ssh only if all that follows the program is ssh's flags") {
  const ssh::Invocation found =
      invocation_of("/opt/ssh -4qp2222 -oA=1 -o B=2 -i key --").value_or(ssh::Invocation{});
  CHECK(found.program == "/opt/ssh");
  CHECK(join(found.flags, " ") == "-4 -q -p 2222 -i key");
  CHECK(join(found.options, " ") == "A=1 B=2");
  for (const char* other : {"rsh", "ssh gateway ssh", "ssh -W a:1", "sshpass -e ssh", "ssh -- a"})
    CHECK_FALSE(invocation_of(other));
  CHECK_THROWS_WITH(invocation_of("ssh -p"), Mentions("-p needs a value"));
}

TEST_CASE("what would take ssh's stdin away or make it prompt is left out") {
  const ssh::Invocation found =
      invocation_of("ssh -nq -L 1:a:2 -o batchmode=no -o BatchMode=YES -o RequestTTY=force")
          .value_or(ssh::Invocation{});
  CHECK(join(found.overruled, ",") == "-n,-L,-o batchmode=no,-o RequestTTY=force");
  CHECK(join(found.flags, " ") == "-q");
  CHECK(join(found.options, " ") == "BatchMode=YES");
}

TEST_CASE("an ssh option needs a key and a value") {
  for (const char* bad : {"", "Port", "Port=", "=2", "-oPort=2", "A=1\nB=2", "Host=a", "include x"})
    CHECK_THROWS_WITH(ssh::check_option("--ssh-option", bad), Mentions("--ssh-option"));
  for (const char* good : {"Port=2", "Port 2", "ProxyCommand=nc %h '%p'"})
    CHECK_NOTHROW(ssh::check_option("--ssh-option", good));
}

TEST_CASE("a host's own port beats the job's") {
  const Host host{.name = "a", .port = 7};
  const ssh::Overrides overrides{.port = 8, .remote_shell = {"ssh", "-p9"}};
  CHECK_THAT(join(ssh::program_command(host, "x", {}, overrides).argv, " "),
             Mentions("-x -p 7 -p 9 "));
  CHECK(ssh::settings_for(host, {}, {.overrides = overrides}).known_as == "[a]:7");
}

TEST_CASE("libssh2 honours an option or names it, even one that it would skip in a file") {
  const auto settings_with = [](const char* option) {
    return ssh::settings_for({"a"}, {{ssh::parse_option(option)}}, {});
  };
  CHECK(settings_with("Port=5").port == 5);
  CHECK_NOTHROW(settings_with("StrictHostKeyChecking=yes"));
  for (const char* option : {"StrictHostKeyChecking=no", "Compression=yes", "Typo=1"})
    CHECK_THROWS_WITH(settings_with(option), Mentions(option));
}
