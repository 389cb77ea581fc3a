#include "scheduler_adapters/ssh/user_setup.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/libssh2_library.hpp"

namespace xrun::ssh {
namespace {

bool is_compiled_program(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  char magic[4] = {};
  return file && read(file.get(), magic, sizeof magic) == sizeof magic &&
         std::string_view(magic, sizeof magic) == "\177ELF";
}

// A wrapper may do anything, and another build of OpenSSH has its config elsewhere.
void check_for_wrapper(const Environment& environment) {
  const std::optional<std::string> program = find_in_path("ssh", environment);
  if (!program) return;
  std::error_code missing;
  if (!std::filesystem::equivalent(*program, "/usr/bin/ssh", missing) ||
      !is_compiled_program(*program)) {
    fail("the ssh in PATH, {}, is not the system's own program", *program);
  }
}

// ssh disregards $HOME and $USER.
void read_password_entry(LocalUser& local) {
  passwd entry{};
  passwd* found = nullptr;
  std::string buffer(65536, '\0');
  getpwuid_r(getuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) fail("user {} has no password entry", getuid());
  local.name = entry.pw_name;
  local.home = entry.pw_dir;
}

bool contains(const std::vector<PublicKey>& keys, const PublicKey& key) {
  return std::ranges::find(keys, key) != keys.end();
}

}  // namespace

void LoginPlan::check_host_key(const PublicKey& key, const IpAddress& address) const {
  constexpr size_t shortest_rsa_blob = 2048 / 8;
  if (known_hosts->is_revoked(key))
    fail(Cause::host_key, "the host key of {} is revoked", settings.known_as);
  if (!contains(host_keys, key)) {
    fail(Cause::host_key, "the host key of {} differs from the one in known_hosts",
         settings.known_as);
  }
  if (key.type() == "ssh-rsa" && key.blob.size() < shortest_rsa_blob) {
    fail(Cause::host_key, "the RSA host key of {} is too short", settings.known_as);
  }
  if (!settings.check_host_ip || address.is_loopback()) return;
  const std::string name = known_hosts_name(address.text(), settings.port);
  const std::vector<PublicKey> keys = known_hosts->keys_of(name);
  if (!contains(keys, key) && std::ranges::count(keys, key.type(), &PublicKey::type) > 0) {
    fail(Cause::host_key,
         "the host key of {} differs from the one in known_hosts for its address, {}",
         settings.known_as, name);
  }
}

LoginPlan UserSetup::plan_for(const Host& host) {
  read_config();
  LoginPlan plan{.settings = settings_for(host, config_, local_)};
  const std::string& known_as = plan.settings.known_as;
  plan.known_hosts = known_hosts_in(plan.settings.known_hosts_files);
  plan.host_keys = plan.known_hosts->keys_of(known_as);
  if (plan.host_keys.empty()) fail(Cause::host_key, "known_hosts has no host key for {}", known_as);
  if (host_key_algorithms(plan.host_keys).empty()) {
    fail(Cause::host_key, "the host key of {} has a type that is not supported ({})", known_as,
         plan.host_keys[0].type());
  }
  plan.identities = identities_for(plan.settings);
  return plan;
}

void UserSetup::read_config() {
  const std::lock_guard lock(mutex_);
  if (!config_.empty()) return;
  check_for_wrapper(local_.environment);
  read_password_entry(local_);
  ConfigFile own = read_user_config(local_.home);
  ConfigFile system = read_system_config("/etc/ssh");
  ConfigFile given;
  const Invocation ssh = as_invocation(local_.overrides).value_or(Invocation{});
  for (const std::string& option : ssh.options) given.push_back(parse_option(option));
  config_ = {std::move(given), std::move(own), std::move(system)};
}

std::shared_ptr<const KnownHosts> UserSetup::known_hosts_in(const std::vector<std::string>& paths) {
  constexpr size_t largest_file = 256 << 20;
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const KnownHosts>& cached = known_hosts_[paths];
  if (cached) return cached;
  auto known = std::make_shared<KnownHosts>();
  for (const std::string& path : paths) {
    const std::optional<std::string> content = read_file(path, largest_file);
    if (!content && errno != ENOENT) fail_with_errno("cannot read " + path);
    if (content) known->add_file(*content);
  }
  cached = std::move(known);
  return cached;
}

std::vector<Identity> UserSetup::identities_for(const HostSettings& settings) {
  const std::lock_guard lock(mutex_);
  std::vector<Identity> files;
  for (const std::string& path : settings.identity_files) {
    if (!identity_files_.contains(path)) identity_files_.emplace(path, read_identity(path));
    if (const std::optional<Identity>& file = identity_files_[path]) files.push_back(*file);
  }
  const std::string& socket = settings.agent_socket;
  if (!socket.empty() && !agent_keys_.contains(socket)) {
    const SessionHandle unconnected = make_session();
    agent_keys_.emplace(socket, KeyAgent(unconnected.get(), socket).keys());
  }
  return identities_to_offer(files, agent_keys_[socket], settings.identities_only, has_rsa_sha2());
}

}  // namespace xrun::ssh
