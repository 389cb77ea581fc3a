#include "scheduler_adapters/ssh/config/host_settings.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <map>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/config/keywords.hpp"
#include "scheduler_adapters/ssh/config/patterns.hpp"

namespace xrun::ssh {
namespace {

using Lines = std::vector<const ConfigLine*>;
using Tokens = std::map<char, std::string>;

[[noreturn]] void unsupported(const ConfigLine& line) {
  fail("{} is not supported", line.description);
}

const std::vector<std::string>& values_of(const ConfigLine& line) {
  if (line.arguments.empty()) unsupported(line);
  return line.arguments;
}

const std::string& value_of(const ConfigLine& line) {
  if (line.arguments.size() != 1) unsupported(line);
  return line.arguments[0];
}

// The lines that apply to a host. Those that nobody takes have to be harmless.
class AppliedLines {
 public:
  AppliedLines(const std::string& host, const std::vector<ConfigFile>& files) {
    for (const ConfigFile& file : files) collect(host, file);
  }

  Lines take_all(const std::string& keyword) { return std::exchange(by_keyword_[keyword], {}); }

  // The first value wins.
  const ConfigLine* take(const std::string& keyword) {
    const Lines lines = take_all(keyword);
    return lines.empty() ? nullptr : lines.front();
  }

  bool take_flag(const std::string& keyword, bool otherwise) {
    const ConfigLine* line = take(keyword);
    if (line == nullptr) return otherwise;
    const std::string value = to_lower(value_of(*line));
    if (value != "yes" && value != "no") unsupported(*line);
    return value == "yes";
  }

  int take_number(const std::string& keyword, int lowest, int otherwise) {
    const ConfigLine* line = take(keyword);
    if (line == nullptr) return otherwise;
    const std::optional<int> number = parse_int(value_of(*line), lowest, 65535);
    if (!number) unsupported(*line);
    return *number;
  }

  void check_the_rest() const {
    for (const auto& [keyword, lines] : by_keyword_) {
      if (!lines.empty() && !is_harmless(*lines.front())) unsupported(*lines.front());
    }
  }

 private:
  void collect(const std::string& host, const ConfigFile& file) {
    bool applies = true;
    for (const ConfigLine& line : file) {
      if (line.keyword == "host") {
        applies = matches_pattern_list(host, values_of(line));
      } else if (line.keyword == "match") {
        if (to_lower(value_of(line)) != "all") unsupported(line);
        applies = true;
      } else if (applies && line.keyword == "include" && !line.arguments.empty()) {
        for (const ConfigFile& included : line.included) collect(host, included);
      } else if (applies) {
        by_keyword_[line.keyword].push_back(&line);
      }
    }
  }

  std::map<std::string, Lines> by_keyword_;
};

std::string expand_tokens(const ConfigLine& line, std::string_view text, const Tokens& tokens) {
  std::string expanded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '$') unsupported(line);
    if (text[at] != '%') {
      expanded += text[at];
      continue;
    }
    const auto token = ++at < text.size() ? tokens.find(text[at]) : tokens.end();
    if (token == tokens.end()) unsupported(line);
    expanded += token->second;
  }
  return expanded;
}

std::string expand_path(const ConfigLine& line, std::string_view path, const std::string& home,
                        const Tokens& tokens) {
  if (path.starts_with("~/")) return home + expand_tokens(line, path.substr(1), tokens);
  if (path.starts_with('~')) unsupported(line);
  return expand_tokens(line, path, tokens);
}

// ssh refuses some names, reads others as URIs, and rewrites addresses into their usual form.
void check_host_name(const std::string& name) {
  const std::string lower = to_lower(name);
  const bool plain =
      !lower.empty() && lower[0] != '-' &&
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.:_-") == std::string::npos;
  const std::optional<IpAddress> address = IpAddress::parse(name);
  in_addr abbreviated{};
  const bool rewritten =
      address ? address->text() != name : inet_aton(name.c_str(), &abbreviated) != 0;
  if (!plain || rewritten) fail("the host name {} is not supported", quote(name));
}

void take_destination(AppliedLines& lines, const Host& host, const LocalUser& local,
                      HostSettings& settings) {
  const ConfigLine* name = lines.take("hostname");
  settings.host_name =
      to_lower(name ? expand_tokens(*name, value_of(*name), {{'h', host.name}}) : host.name);
  check_host_name(host.name);
  check_host_name(settings.host_name);
  settings.port = local.overrides.port.value_or(lines.take_number("port", 1, settings.port));
  if (host.port != 0) settings.port = host.port;

  if (const ConfigLine* family = lines.take("addressfamily")) {
    const std::string value = to_lower(value_of(*family));
    if (value != "any" && value != "inet" && value != "inet6") unsupported(*family);
    if (value != "any") settings.address_family = value == "inet" ? AF_INET : AF_INET6;
  }

  const ConfigLine* user = lines.take("user");
  settings.user = user ? expand_tokens(*user, value_of(*user), {}) : local.name;
  if (!host.user.empty()) settings.user = host.user;
}

void take_host_key_settings(AppliedLines& lines, const std::string& home, const Tokens& tokens,
                            HostSettings& settings) {
  const ConfigLine* alias = lines.take("hostkeyalias");
  settings.known_as =
      alias ? to_lower(value_of(*alias)) : known_hosts_name(settings.host_name, settings.port);
  // Its default was "yes" before OpenSSH 8.5, and we do not know which version is installed.
  settings.check_host_ip = lines.take_flag("checkhostip", true);

  std::vector<std::string>& files = settings.known_hosts_files;
  const auto add_files = [&](const ConfigLine* line, const std::string& usual,
                             const Tokens& allowed) {
    if (line == nullptr) {
      files.insert(files.end(), {usual, usual + "2"});
      return;
    }
    for (const std::string& path : values_of(*line)) {
      if (to_lower(path) != "none") files.push_back(expand_path(*line, path, home, allowed));
    }
  };
  add_files(lines.take("userknownhostsfile"), home + "/.ssh/known_hosts", tokens);
  add_files(lines.take("globalknownhostsfile"), "/etc/ssh/ssh_known_hosts", {});
}

void take_identity_settings(AppliedLines& lines, const LocalUser& local, const Tokens& tokens,
                            HostSettings& settings) {
  if (const auto& file = local.overrides.identity_file) settings.identity_files.push_back(*file);
  for (const ConfigLine* line : lines.take_all("identityfile")) {
    settings.identity_files.push_back(expand_path(*line, value_of(*line), local.home, tokens));
  }
  if (settings.identity_files.empty()) {
    for (const char* type : {"rsa", "ecdsa", "ecdsa_sk", "ed25519", "ed25519_sk", "xmss", "dsa"}) {
      settings.identity_files.push_back(local.home + "/.ssh/id_" + type);
    }
  }
  settings.identities_only = lines.take_flag("identitiesonly", false);

  const ConfigLine* agent = lines.take("identityagent");
  if (agent == nullptr || value_of(*agent) == "SSH_AUTH_SOCK") {
    settings.agent_socket = lookup(local.environment, "SSH_AUTH_SOCK").value_or("");
  } else if (value_of(*agent) != "none") {
    settings.agent_socket = expand_path(*agent, value_of(*agent), local.home, tokens);
  }
}

Environment take_sent_variables(AppliedLines& lines, const Environment& environment) {
  std::vector<std::string> patterns;
  for (const ConfigLine* line : lines.take_all("sendenv")) {
    for (const std::string_view pattern : values_of(*line)) {
      if (pattern.starts_with('-')) {
        std::erase_if(patterns, [&](const std::string& earlier) {
          return matches_pattern(earlier, pattern.substr(1));
        });
      } else {
        patterns.emplace_back(pattern);
      }
    }
  }
  Environment sent;
  for (const auto& variable : environment) {
    for (const std::string& pattern : patterns) {
      if (matches_pattern(variable.first, pattern)) sent.insert(variable);
    }
  }
  return sent;
}

}  // namespace

HostSettings settings_for(const Host& host, const std::vector<ConfigFile>& files,
                          const LocalUser& local) {
  AppliedLines lines(host.name, files);
  HostSettings settings;
  take_destination(lines, host, local, settings);

  const Tokens tokens = {{'%', "%"},
                         {'d', local.home},
                         {'h', settings.host_name},
                         {'n', host.name},
                         {'p', std::to_string(settings.port)},
                         {'r', settings.user},
                         {'u', local.name}};
  take_host_key_settings(lines, local.home, tokens, settings);
  take_identity_settings(lines, local, tokens, settings);

  using std::chrono::seconds;
  settings.sent_variables = take_sent_variables(lines, local.environment);
  settings.connect_timeout = seconds(lines.take_number("connecttimeout", 0, 0));
  settings.server_alive_interval = seconds(lines.take_number("serveraliveinterval", 0, 0));
  settings.server_alive_count = lines.take_number("serveralivecountmax", 0, 3);
  settings.tcp_keep_alive = lines.take_flag("tcpkeepalive", true);
  lines.check_the_rest();
  return settings;
}

std::string known_hosts_name(const std::string& host, int port) {
  return port == 22 ? host : fmt::format("[{}]:{}", host, port);
}

}  // namespace xrun::ssh
