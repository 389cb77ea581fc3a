#include <algorithm>

#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/config/host_settings.hpp"
#include "scheduler_adapters/ssh/config/patterns.hpp"
#include "scheduler_adapters/ssh/ssh_program.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/ssh/config/scratch_home.hpp"

using namespace xrun;
using namespace xrun::ssh;
using Strings = std::vector<std::string>;

namespace {

struct Configured : ScratchHome {
  HostSettings settings(const std::string& name, const std::string& user = "") const {
    return settings_for({.name = name, .user = user},
                        {read_user_config(path), read_system_config(path + "/etc")},
                        {"alice", path, environment});
  }

  Environment environment;
};

}  // namespace

TEST_CASE("patterns know only * and ?") {
  CHECK(matches_pattern("node12", "node*"));
  CHECK(matches_pattern("node12", "n*e?2*"));
  CHECK(matches_pattern("abcabd", "*abd"));
  CHECK(matches_pattern("[a]:22", "[a]:*"));
  CHECK_FALSE(matches_pattern("node1", "node[12]"));
  CHECK_FALSE(matches_pattern("node", "node?"));
  CHECK_FALSE(matches_pattern("node12", "node1"));
  CHECK_FALSE(matches_pattern_list("a", {"*", "!a"}));
  CHECK_FALSE(matches_pattern_list("b", {"!a"}));
}

TEST_CASE_METHOD(Configured, "with no config the defaults are those of ssh") {
  environment["SSH_AUTH_SOCK"] = "/run/agent";
  const HostSettings found = settings("Node1");
  CHECK(found.host_name == "node1");
  CHECK(found.known_as == "node1");
  CHECK(found.port == 22);
  CHECK(found.user == "alice");
  CHECK(found.agent_socket == "/run/agent");
  CHECK(found.identity_files.front() == path + "/.ssh/id_rsa");
  CHECK(found.known_hosts_files == Strings{path + "/.ssh/known_hosts", path + "/.ssh/known_hosts2",
                                           "/etc/ssh/ssh_known_hosts",
                                           "/etc/ssh/ssh_known_hosts2"});
}

TEST_CASE_METHOD(Configured, "the first value that applies wins") {
  write(".ssh/config",
        "Host gpu* !gpu9\r\n  HostName %h.Example.org\r\n  port=2222 # odd\r\n"
        "Host gpu1 other\n  Port 1\n  User = \"bob\"\n"
        "Match all\n  User carol\n");
  write("etc/ssh_config", "Port 3\nUser dave\n");
  CHECK(settings("gpu1").known_as == "[gpu1.example.org]:2222");
  CHECK(settings("gpu1").user == "bob");
  CHECK(settings("gpu1", "erin").user == "erin");
  CHECK(settings("gpu9").known_as == "[gpu9]:3");
  CHECK(settings("gpu9").user == "carol");
  CHECK(settings("GPU1").port == 3);
}

TEST_CASE_METHOD(Configured, "included files are read in order and keep their blocks apart") {
  write(".ssh/config",
        "Include parts/* missing\nUser bob\nHost b\n  Include ~/only-b\n  HostKeyAlias Bee\n");
  write(".ssh/parts/2", "Port 2\nHost nobody\n");
  write(".ssh/parts/1", "Host a\nPort 1\n");
  write("only-b", "Host *\nHostName bee\nHost nobody\n");
  CHECK(settings("a").known_as == "[a]:1");
  CHECK(settings("a").user == "bob");
  CHECK(settings("b").host_name == "bee");
  CHECK(settings("b").port == 2);
  CHECK(settings("b").known_as == "bee");
}

TEST_CASE_METHOD(Configured, "paths are expanded, and identity files add up") {
  write(".ssh/config",
        "HostName real\nIdentityFile ~/%r-%h-%n-%p\nIdentityFile \"%d/a b%%\"\n"
        "IdentitiesOnly yes\nIdentityAgent /run/%u\n"
        "UserKnownHostsFile ~/one /two\nGlobalKnownHostsFile none\n");
  const HostSettings found = settings("alias", "bob");
  CHECK(found.identity_files == Strings{path + "/bob-real-alias-22", path + "/a b%"});
  CHECK(found.identities_only);
  CHECK(found.agent_socket == "/run/alice");
  CHECK(found.known_hosts_files == Strings{path + "/one", "/two"});
}

TEST_CASE_METHOD(Configured, "Debian's stock config is supported") {
  environment = {{"LANG", "C"}, {"LC_TIME", "C"}, {"SECRET", "1"}};
  write("etc/ssh_config",
        "Include ssh_config.d/*.conf\n\nHost *\n#   ForwardAgent no\n    SendEnv LANG LC_*\n"
        "    HashKnownHosts yes\n    GSSAPIAuthentication yes\n");
  CHECK(settings("a").sent_variables == Environment{{"LANG", "C"}, {"LC_TIME", "C"}});
}

TEST_CASE_METHOD(Configured, "SendEnv can take back an earlier pattern") {
  environment = {{"LANG", "C"}, {"LC_TIME", "C"}};
  write(".ssh/config", "SendEnv LANG LC_*\nSendEnv -LC*\n");
  CHECK(settings("a").sent_variables == Environment{{"LANG", "C"}});
}

TEST_CASE_METHOD(Configured, "what libssh2 cannot honour counts only where it applies") {
  const std::string line = GENERATE(
      "ProxyJump gate", "ProxyCommand sh -c 'nc %h %p'", "ControlPath ~/.ssh/%C",
      "ForwardAgent yes", "CertificateFile c", "Ciphers aes256-ctr", "HostKeyAlgorithms -ssh-rsa",
      "RevokedHostKeys r", "KnownHostsCommand k", "VerifyHostKeyDNS yes", "PubkeyAuthentication no",
      "PreferredAuthentications gssapi-with-mic,publickey", "GSSAPIDelegateCredentials yes",
      "CanonicalizeHostname yes", "SetEnv A=1", "Novelty 1", "Port ssh", "Port", "User a b",
      "IdentityFile ~bob/key", "IdentityFile %C", "IdentityFile ${KEY}", "IdentityFile 'key'",
      "IdentityFile \"key", "IdentitiesOnly maybe", "Include");
  write(".ssh/config", "Host a\n" + line + "\n");
  CHECK_THROWS_WITH(settings("a"), Mentions(line + "' (" + path + "/.ssh/config, line 2)"));
  CHECK(settings("b").host_name == "b");
}

TEST_CASE_METHOD(Configured, "an earlier harmless value hides a later one") {
  write(".ssh/config", "Host a\nProxyJump none\nHost *\nProxyJump gate\n");
  CHECK(settings("a").host_name == "a");
  CHECK_THROWS_WITH(settings("b"), Mentions("ProxyJump gate"));
}

TEST_CASE_METHOD(Configured, "some configs are beyond libssh2 for every host") {
  SECTION("Match") {
    write(".ssh/config", "Host other\nMatch exec true\n");
    CHECK_THROWS_WITH(settings("a"), Mentions("Match exec true"));
  }
  SECTION("a file that others can write") {
    write(".ssh/config", "Port 22\n", 0666);
    CHECK_THROWS_WITH(settings("a"), Mentions("other users can change"));
  }
  SECTION("a file that includes itself") {
    write(".ssh/config", "Include config\n");
    CHECK_THROWS_WITH(settings("a"), Mentions("too deeply"));
  }
}

TEST_CASE_METHOD(Configured, "host names that ssh would rewrite or refuse are left to it") {
  const std::string name = GENERATE("-oPort=1", "ssh://a", "a b", "10.1", "0::1", "fe80::1%eth0");
  CHECK_THROWS_WITH(settings(name), Mentions("host name"));
  CHECK(settings("fd00::1").known_as == "fd00::1");
}

TEST_CASE("the ssh program takes no host for an option, and cannot open a window") {
  const StartCommand command =
      program_command({.name = "-a", .user = "bob"}, "exec x", {{"DISPLAY", ":0"}, {"A", "1"}});
  CHECK(Strings(command.argv.end() - 3, command.argv.end()) == Strings{"--", "-a", "exec x"});
  CHECK_THAT(join(command.argv, " "), Mentions(" -l bob "));
  CHECK(std::ranges::count(command.argv, "BatchMode=yes") == 1);
  CHECK(command.environment == Environment{{"A", "1"}, {"SSH_ASKPASS_REQUIRE", "never"}});
}
