#include <openssl/evp.h>

#include "scheduler_adapters/ssh/config/identities.hpp"
#include "scheduler_adapters/ssh/config/known_hosts.hpp"
#include "scheduler_adapters/ssh/user_setup.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/ssh/config/scratch_home.hpp"

using namespace xrun;
using namespace xrun::ssh;
using Keys = std::vector<PublicKey>;
using Strings = std::vector<std::string>;

namespace {

// Both were made by ssh-keygen -H.
constexpr const char* hashed_node1 = "|1|kU9q+PSqD2E+vqx7CBhAnMSjx6k=|JOtzIpoEFOZaHBlmPppyqc7kpY0=";
constexpr const char* hashed_node1_port_2222 =
    "|1|eKUsLdhAZ3aZ6pN0OfRGE7TX3Oo=|MqfV/sfnxXoycY8AnGIPtFLe9qw=";

std::string wire_string(const std::string& bytes) {
  return std::string{0, 0, static_cast<char>(bytes.size() >> 8), static_cast<char>(bytes.size())} +
         bytes;
}

std::string base64(const std::string& bytes) {
  std::string text(bytes.size() * 2 + 4, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

PublicKey key(char filling, const std::string& type = "ssh-ed25519") {
  return {wire_string(type) + wire_string(std::string(32, filling))};
}

std::string line(const std::string& names, const PublicKey& listed, const char* end = "\n") {
  return names + " " + std::string(listed.type()) + " " + base64(listed.blob) + end;
}

KnownHosts known(const std::string& content) {
  KnownHosts hosts;
  hosts.add_file(content);
  return hosts;
}

// Only the part before the secret.
std::string private_key_file(const PublicKey& half, const std::string& cipher = "none") {
  const std::string bytes = std::string("openssh-key-v1") + '\0' + wire_string(cipher) +
                            wire_string("none") + wire_string("") + std::string{0, 0, 0, 1} +
                            wire_string(half.blob);
  return "-----BEGIN OPENSSH PRIVATE KEY-----\n" + base64(bytes) +
         "\n-----END OPENSSH PRIVATE KEY-----\n";
}

struct KeyFiles : ScratchHome {
  void add(const std::string& name, const std::string& text, int mode = 0600) {
    if (auto identity = read_identity(write(name, text, mode))) files.push_back(*identity);
  }

  // File names, or "agent:" and the key's filling.
  Strings offered(const Keys& agent_keys = {}) const {
    Strings names;
    for (const Identity& identity : identities_to_offer(files, agent_keys, identities_only, rsa)) {
      names.push_back(identity.in_agent && identity.public_key
                          ? std::string("agent:") + identity.public_key->blob.back()
                          : identity.name.substr(path.size() + 1));
    }
    return names;
  }

  std::vector<Identity> files;
  bool identities_only = false;
  bool rsa = false;
};

}  // namespace

TEST_CASE("known_hosts names are patterns, in any case") {
  const KnownHosts hosts = known(line("Node?,!node9,10.0.0.*", key('a')) + line("node1", key('b')) +
                                 line("[node1]:2222", key('c')));
  CHECK(hosts.keys_of("node1") == Keys{key('a'), key('b')});
  CHECK(hosts.keys_of("10.0.0.7") == Keys{key('a')});
  CHECK(hosts.keys_of("[node1]:2222") == Keys{key('c')});
  CHECK(hosts.keys_of("node9").empty());
  CHECK(hosts.keys_of("node10").empty());
}

TEST_CASE("hashed names match only themselves") {
  const KnownHosts hosts =
      known(line(hashed_node1, key('a')) + line(hashed_node1_port_2222, key('b')));
  CHECK(hosts.keys_of("node1") == Keys{key('a')});
  CHECK(hosts.keys_of("[node1]:2222") == Keys{key('b')});
  CHECK(hosts.keys_of("node2").empty());
}

TEST_CASE("lines that give no host key are skipped") {
  const std::string skipped = GENERATE(
      std::string("a\n"), "a ssh-ed25519\n", "a ssh-ed25519 !!!!\n", "a ssh-ed25519 AAAA\n",
      "a ssh-ed25519 ====\n", "a ssh-rsa " + base64(key('x').blob) + "\n", line("#a,a", key('x')),
      line("|1||", key('x')), line("|1|a", key('x')), line("@cert-authority a", key('x')),
      line("@novelty a", key('x')));
  const KnownHosts hosts = known(skipped + line("\t a", key('a'), "\r\n") +
                                 line("a", key('b'), " a comment, and no newline"));
  CHECK(hosts.keys_of("a") == Keys{key('a'), key('b')});
}

TEST_CASE("a revocation that cannot be applied is not skipped") {
  CHECK_THROWS_WITH(known("@revoked * ssh-ed25519\n"), Mentions("@revoked"));
  CHECK_THROWS_WITH(known(line("@revoked *", key('a', "ssh-ed25519-cert-v01@openssh.com"))),
                    Mentions("@revoked"));
}

TEST_CASE("a host key passes only when it is listed and nothing speaks against it") {
  const PublicKey short_rsa = key('s', "ssh-rsa");
  const auto hosts = std::make_shared<KnownHosts>(
      known(line("a", key('a')) + line("a", key('r')) + line("a", short_rsa) +
            line("b,10.0.0.2", key('b')) + line("@revoked *", key('r'))));
  LoginPlan plan{{.known_as = "a"}, hosts, hosts->keys_of("a")};
  const auto check = [&](const PublicKey& shown, const char* address) {
    plan.check_host_key(shown, IpAddress::parse(address).value_or(IpAddress{}));
  };
  CHECK_NOTHROW(check(key('a'), "10.0.0.1"));
  CHECK_THROWS_WITH(check(key('b'), "10.0.0.2"), Mentions("differs"));
  CHECK_THROWS_WITH(check(key('r'), "10.0.0.1"), Mentions("revoked"));
  CHECK_THROWS_WITH(check(short_rsa, "10.0.0.1"), Mentions("too short"));
  CHECK_THROWS_WITH(check(key('a'), "10.0.0.2"), Mentions("its address"));
  plan.settings.check_host_ip = false;
  CHECK_NOTHROW(check(key('a'), "10.0.0.2"));
}

TEST_CASE_METHOD(KeyFiles, "keys are offered in the order of ssh") {
  add("plain", private_key_file(key('p')));
  add("locked", private_key_file(key('l'), "aes256-ctr"));
  add("half.pub", line("", key('h')));
  add("exposed", private_key_file(key('e')), 0644);
  CHECK(offered() == Strings{"plain"});
  CHECK(offered({key('p')}) == Strings{"agent:p"});
  const Keys in_agent = {key('x'), key('h'), key('l')};
  CHECK(offered(in_agent) == Strings{"agent:h", "agent:l", "agent:x", "plain"});
  identities_only = true;
  CHECK(offered(in_agent) == Strings{"agent:h", "agent:l", "plain"});
}

TEST_CASE_METHOD(KeyFiles, "offers end at the first key that libssh2 cannot sign with") {
  add("first", private_key_file(key('f')));
  add("rsa", "-----BEGIN RSA PRIVATE KEY-----\n");
  add("last", private_key_file(key('l')));
  CHECK(offered() == Strings{"first"});
  CHECK_THROWS_WITH(offered({key('r', "ssh-rsa")}), Mentions("ssh-rsa"));
  rsa = true;
  CHECK(offered() == Strings{"first", "rsa", "last"});
}

TEST_CASE_METHOD(KeyFiles, "keys that need a passphrase or have a certificate are not offered") {
  CHECK_FALSE(read_identity(path + "/missing"));
  add("old", "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n");
  CHECK_THROWS_WITH(offered(), Mentions("passphrase"));
  write("signed-cert.pub", "");
  CHECK_THROWS_WITH(add("signed", private_key_file(key('s'))), Mentions("certificate"));
}

TEST_CASE_METHOD(KeyFiles, "libssh2 is given a public half only from the private key's own file") {
  for (const char* name : {"new.pub", "old.pub"}) write(name, line("", key('x')));
  add("new", private_key_file(key('n')));
  add("old", "-----BEGIN RSA PRIVATE KEY-----\n");
  CHECK(files.at(0).public_line == "ssh-ed25519 " + base64(key('n').blob));
  CHECK(files.at(1).public_line.empty());
}
