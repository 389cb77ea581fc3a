#include "scheduler_adapters/ssh/config/overrides.hpp"

#include <algorithm>
#include <cctype>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/ssh/config/config_file.hpp"

namespace xrun::ssh {
namespace {

// By ssh's manual. -G, -O, -Q, -s, -V and -W are in neither, since ssh then runs no command.
constexpr std::string_view letters_alone = "1246AaCfgKkMNnqTtvXxYy";
constexpr std::string_view letters_with_value = "BbcDEeFIiJLlmoPpRSw";
constexpr std::string_view overruled_letters = "DfLNnRtXY";

bool is_overruled(const ConfigLine& line) {
  static constexpr std::string_view with_any_value[] = {"dynamicforward", "localcommand",
                                                        "localforward", "remoteforward"};
  const auto contradicts = [&](std::string_view option) {
    const ConfigLine fixed = parse_option(option);
    return line.keyword == fixed.keyword && line.keyword != "ignoreunknown" &&
           to_lower(join(line.arguments, " ")) != fixed.arguments[0];
  };
  return std::ranges::count(with_any_value, line.keyword) > 0 ||
         std::ranges::any_of(fixed_options, contradicts);
}

void add_option(const std::string& option, Invocation& ssh) {
  if (is_overruled(parse_option(option))) {
    ssh.overruled.push_back("-o " + option);
  } else {
    ssh.options.push_back(option);
  }
}

void add_flag(char letter, const std::optional<std::string>& value, Invocation& ssh) {
  const std::string flag{'-', letter};
  if (letter == 'o' && value) return add_option(*value, ssh);
  if (overruled_letters.find(letter) != std::string_view::npos)
    return ssh.overruled.push_back(flag);
  ssh.flags.push_back(flag);
  if (value) ssh.flags.push_back(*value);
}

// False unless the words after the first are ssh's flags and nothing else. `ssh gateway ssh` is a
// remote shell like any other.
bool add_flags(const std::vector<std::string>& words, Invocation& ssh) {
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "--") return i + 1 == words.size();
    if (!word.starts_with('-')) return false;
    size_t at = 1;
    for (; at < word.size() && letters_alone.find(word[at]) != std::string_view::npos; ++at) {
      add_flag(word[at], std::nullopt, ssh);
    }
    if (at == word.size()) continue;
    if (letters_with_value.find(word[at]) == std::string_view::npos) return false;
    const bool is_attached = at + 1 < word.size();
    if (!is_attached && ++i == words.size())
      refuse_input("the remote shell's -{} needs a value", word[at]);
    add_flag(word[at], is_attached ? word.substr(at + 1) : words[i], ssh);
  }
  return true;
}

}  // namespace

std::string Overrides::shell_name() const {
  return remote_shell.empty() ? "ssh" : remote_shell[0].substr(remote_shell[0].rfind('/') + 1);
}

bool Overrides::has_own_shell() const {
  return !remote_shell.empty() && remote_shell != std::vector<std::string>{"ssh"};
}

void check_option(std::string_view who, std::string_view option) {
  const std::string keyword = parse_option(option).keyword;
  const auto is_in_name = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const bool has_value = option.find_first_not_of(" =", keyword.size()) != std::string_view::npos;
  if (keyword.empty() || !std::ranges::all_of(keyword, is_in_name) || !has_value ||
      option.find_first_of("\r\n") != std::string_view::npos) {
    refuse_input("{} takes KEY=VALUE, such as ConnectTimeout=5, not {}", who, quote(option));
  }
  if (keyword == "host" || keyword == "match" || keyword == "include")
    refuse_input("{}: ssh takes {} only in a config file", who, quote(option));
}

std::optional<Invocation> as_invocation(const Overrides& overrides) {
  if (overrides.shell_name() != "ssh") return std::nullopt;
  Invocation ssh;
  if (!overrides.remote_shell.empty()) ssh.program = overrides.remote_shell[0];
  for (const std::string& option : overrides.options) add_option(option, ssh);
  if (!add_flags(overrides.remote_shell, ssh)) return std::nullopt;
  return ssh;
}

}  // namespace xrun::ssh
