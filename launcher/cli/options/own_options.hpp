// xrun's own options. Each is defined once, for flags, settings, help, man page and completions.
#pragma once

#include <functional>
#include <map>

#include "launcher/plan/options.hpp"

namespace xrun {

inline constexpr int most_restarts = 1'000'000;

// A variable of another launcher's.
struct ForeignVariable {
  std::string name;
  std::string value;
  std::string effect;
};

// What the user chose, including what only matters until the options are settled.
struct Choices {
  Options options;
  bool help = false;
  bool help_all = false;
  bool help_migrating = false;
  bool version = false;
  bool show_config = false;
  std::optional<std::string> config_file;
  // By an option's key, what set it.
  std::map<std::string_view, std::string> origins;
  std::vector<ForeignVariable> foreign_variables;
};

// What else than a flag can set an option.
enum class Defaults {
  none,
  any,        // files and its variable
  outermost,  // those too, but not for an xrun inside a rank, which would repeat the effect
};

struct OwnOption {
  std::string_view names;  // with spaces between
  std::string_view label;  // of its value; empty for a switch, and "a|b" for a choice
  std::string_view text;
  Defaults defaults = Defaults::none;
  // Throws for a bad value, with `who` as the message's subject. A switch disregards the value.
  std::function<void(std::string_view who, const std::string& value)> set;
  std::function<std::string()> show;  // the value, where there is one to show
  std::function<void()> clear;        // where having no value is possible
  std::string_view section;

  // "tag-output" for --tag-output.
  std::string_view key() const;
  std::string variable() const;
  bool has_negation() const { return clear && defaults != Defaults::none; }
  std::string negation() const;
};

// The options act on `choices`. -np, and after a ':' also -x and --wdir, go to its last program.
std::vector<OwnOption> own_options(Choices& choices);

// By any of its names, with one dash or two. Null if there is none.
const OwnOption* find_option(const std::vector<OwnOption>& options, std::string_view name);

}  // namespace xrun
