#include "launcher/cli/settings/sources.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/options/flag_names.hpp"
#include "launcher/cli/options/flag_values.hpp"
#include "launcher/cli/settings/config_file.hpp"
#include "launcher/cli/settings/other_variables.hpp"

namespace xrun {
namespace {

constexpr std::string_view setting_prefix = "XRUN_OPT_";
constexpr std::string_view site_file = "/etc/xrun/config.json";

// Empty if it is the root, or unknown.
std::string install_prefix() {
  std::error_code ignored;
  const auto self = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::filesystem::path prefix = self.parent_path().parent_path();
  return prefix.has_relative_path() ? prefix.string() : "";
}

bool is_other_variable(std::string_view name) {
  return std::ranges::count(other_variables, name, &OtherVariable::name) > 0;
}

std::vector<std::string> other_variable_names() {
  std::vector<std::string> names;
  for (const OtherVariable& variable : other_variables) names.emplace_back(variable.name);
  return names;
}

class SourceReader {
 public:
  explicit SourceReader(const Environment& environment) : environment_(environment) {}

  void read_usual_files() {
    read_config(std::string(site_file));
    if (const std::string prefix = install_prefix(); !prefix.empty()) {
      read_config(prefix + std::string(site_file), prefix);
    }
    // The XDG specification says to disregard a relative path.
    if (const std::string folder = variable("XDG_CONFIG_HOME"); folder.starts_with('/')) {
      read_config(folder + "/xrun/config.json");
    } else if (const std::string home = variable("HOME"); home.starts_with('/')) {
      read_config(home + "/.config/xrun/config.json");
    }
  }

  void read_named_file(const std::string& path) { take_file(path, load(path)); }

  void read_variables() {
    for (auto at = environment_.lower_bound(setting_prefix);
         at != environment_.end() && at->first.starts_with(setting_prefix); ++at) {
      const auto& [name, value] = *at;
      if (trim(value).empty() || name == config_variable || is_other_variable(name)) continue;
      const auto option = std::ranges::find(table(), name, &OwnOption::variable);
      if (option == table().end()) {
        std::vector<std::string> names = other_variable_names();
        names.emplace_back(config_variable);
        for (const OwnOption& setting : table()) {
          if (setting.defaults != Defaults::none) names.push_back(setting.variable());
        }
        found.warnings.push_back(fmt::format(
            "the variable {} is no setting, and has no effect{}", quote(name),
            did_you_mean(name, names, "; see xrun --show-config", setting_prefix.size())));
      } else if (option->defaults == Defaults::none) {
        found.warnings.push_back(fmt::format("{} has no effect; give {} on the command line", name,
                                             split_words(option->names).front()));
      } else {
        offer(*option, name, std::string(trim(value)), name);
      }
    }
  }

  std::string variable(std::string_view name) const {
    return lookup(environment_, name).value_or("");
  }

  OfferedDefaults found;

 private:
  using Kind = ConfigEntry::Kind;

  // Values are tried on these, so that a bad one is found even where another overrides it.
  const std::vector<OwnOption>& table() {
    if (table_.empty()) table_ = own_options(scratch_);
    return table_;
  }

  static std::optional<std::string> load(const std::string& path) {
    return read_file(path, largest_config_file);
  }

  void read_config(const std::string& path, const std::string& prefix = "") {
    struct stat facts {};
    const std::optional<std::string> bytes = load(path);
    const int code = errno;
    // A home that cannot be entered, as after su, says nothing of a file in it.
    bool skip = !bytes && (code == ENOENT || code == ENOTDIR || stat(path.c_str(), &facts) != 0);
    // With xrun in /tmp/bin, any user could put a file there, and with it choose what we run.
    if (!skip && !prefix.empty() && stat(prefix.c_str(), &facts) == 0 &&
        (facts.st_mode & S_IWOTH) != 0) {
      found.warnings.push_back(
          fmt::format("{} is not read, since anyone can write in {}", quote(path), quote(prefix)));
      skip = true;
    }
    errno = code;
    if (skip) {
      found.files.emplace_back(path, false);
    } else {
      take_file(path, bytes);
    }
  }

  // Without bytes, errno says why.
  void take_file(const std::string& path, const std::optional<std::string>& bytes) {
    if (!bytes) {
      const int code = errno;
      if (code != EFBIG) refuse_input("cannot read {}: {}", quote(path), errno_text(code));
      refuse_input("{} is larger than {} KiB, which is the limit", quote(path),
                   largest_config_file >> 10);
    }
    found.files.emplace_back(path, true);
    std::set<std::string> keys;
    for (const ConfigEntry& entry : parse_config_file(path, *bytes)) {
      std::string key = entry.key;
      std::ranges::replace(key, '_', '-');
      if (!keys.insert(key).second) refuse_input("{} repeats {}", entry.origin, quote(entry.key));
      if (key == "env") {
        take_variables(entry);
      } else {
        take_option(setting_for(key, entry), entry, path);
      }
    }
  }

  const OwnOption& setting_for(const std::string& key, const ConfigEntry& entry) {
    const auto option = std::ranges::find(table(), key, &OwnOption::key);
    if (option != table().end() && option->defaults != Defaults::none) return *option;
    if (key == "x") refuse_input("{}: variables for the ranks go in \"env\"", entry.origin);
    if (option != table().end()) {
      refuse_input("{}: {} can be given only on the command line", entry.origin, quote(entry.key));
    }
    if (const std::string name = OwnOption{.names = key}.variable(); is_other_variable(name)) {
      refuse_input("{}: {} is no option; set {} in \"env\"", entry.origin, quote(entry.key), name);
    }
    std::vector<std::string> keys = {"env"};
    for (const OwnOption& setting : table()) {
      if (setting.defaults != Defaults::none) keys.emplace_back(setting.key());
    }
    refuse_input("{}: unknown key {}{}", entry.origin, quote(entry.key),
                 did_you_mean(key, keys, "; xrun --config /dev/null --show-config lists them"));
  }

  void take_option(const OwnOption& option, const ConfigEntry& entry, const std::string& path) {
    const std::string who = entry.origin + ": " + entry.key;
    const bool takes_list = option.label.ends_with(",...");
    if (entry.kind == Kind::object || (entry.kind == Kind::list && !takes_list)) {
      refuse_input("{} takes a single value", who);
    }
    if (entry.kind == Kind::null || (entry.kind == Kind::list && entry.text.empty())) {
      found.options[option.key()] = {std::nullopt, entry.origin};
      return;
    }
    const bool is_path = option.label == "FILE" || option.label == "DIR";
    std::string text(trim(is_path ? entry.text : without_lookalikes(entry.text)));
    const bool takes_any_text = option.clear && !option.label.empty();
    if (takes_any_text && (text.empty() || entry.kind == Kind::boolean)) {
      refuse_input("{} takes {}, or null for none, not {}", who, option.label, quote(text));
    }
    if (is_path && text.starts_with("~/")) {
      text.replace(0, 1, lookup(environment_, "HOME").value_or("~"));
    } else if (option.label == "FILE" && !text.starts_with('/')) {
      text.insert(0, path, 0, path.rfind('/') + 1);
    }
    offer(option, who, text, entry.origin);
  }

  void offer(const OwnOption& option, const std::string& who, const std::string& text,
             const std::string& origin) {
    const bool is_off = option.label.empty() && !parse_switch(who, text);
    option.set(who, text);
    found.options[option.key()] = {is_off ? std::nullopt : std::optional(text), origin, is_off};
  }

  void take_variables(const ConfigEntry& env) {
    if (env.kind != Kind::object) {
      refuse_input("{}: env takes an object, such as {{\"NCCL_DEBUG\": \"WARN\"}}", env.origin);
    }
    std::set<std::string_view> names;
    for (const auto& [origin, name, kind, text, members] : env.members) {
      const auto is_bad = [](unsigned char c) { return c <= ' ' || c == '='; };
      if (name.empty() || std::ranges::any_of(name, is_bad)) {
        refuse_input("{}: {} is no name for a variable", origin, quote(name));
      }
      if (name.starts_with("XRUN_") && !is_other_variable(name)) {
        const size_t shared = name.starts_with(setting_prefix) ? setting_prefix.size() : 0;
        refuse_input("{}: {} cannot be set in env{}", origin, quote(name),
                     did_you_mean(name, other_variable_names(), "", shared));
      }
      // Programs differ on whether they want 1 or true.
      if (kind == Kind::boolean) refuse_input("{}: {} takes text or a number", origin, quote(name));
      if (!names.insert(name).second) refuse_input("{} repeats {}", origin, quote(name));
      found.variables[name] = {kind == Kind::null ? std::nullopt : std::optional(text), origin};
    }
  }

  const Environment& environment_;
  Choices scratch_;
  std::vector<OwnOption> table_;
};

}  // namespace

OfferedDefaults read_defaults(const std::optional<std::string>& only_file,
                              const Environment& environment) {
  SourceReader reader(environment);
  if (const std::string path = only_file.value_or(reader.variable(config_variable)); path.empty()) {
    reader.read_usual_files();
  } else {
    reader.read_named_file(path);
  }
  reader.read_variables();
  return std::move(reader.found);
}

}  // namespace xrun
