#include "launcher/cli/settings/settings.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/options/flag_values.hpp"
#include "launcher/cli/settings/other_variables.hpp"
#include "launcher/cli/settings/show_config.hpp"
#include "launcher/cli/settings/sources.hpp"

namespace xrun {
namespace {

bool is_inside_rank(const Environment& environment) { return environment.contains("XRUN_RANK"); }

// A default gives way to what it would contradict. Empty if it holds.
std::string_view reason_to_pass_over(const OwnOption& option, const std::string& value,
                                     const Options& options, const Environment& environment) {
  if (option.defaults == Defaults::outermost && is_inside_rank(environment)) return "inside a rank";
  if (option.key() == "hostfile") {
    if (options.host_list) return "with -H";
    if (options.membership.discovery_script) return "with --host-discovery-script";
    if (detect_scheduler(environment) != Scheduler::none) return "in a scheduler's job";
  }
  if (option.key() == "gpu-bind" && value == "none" && options.gpus_per_rank) {
    return "with --gpus-per-rank";
  }
  if (option.key() == "bind-to" && !is_word_of("none auto core hwthread", value) &&
      options.cpus.cores_per_rank > 0) {
    return "with PE=N";
  }
  return "";
}

// The last of them is the one that the ranks get.
std::optional<std::string> exported_value(const std::string& name, const Options& options,
                                          const Environment& environment) {
  std::optional<std::string> value;
  for (const std::string& entry : options.exports) {
    if (entry.starts_with(name + "=")) value = entry.substr(name.size() + 1);
    if (entry == name && environment.contains(name)) value = lookup(environment, name);
  }
  return value;
}

std::vector<ShownSetting> apply_variables(OfferedDefaults& offered, Options& options,
                                          const Environment& environment) {
  for (const OtherVariable& variable : other_variables) {
    if (environment.contains(variable.name)) offered.variables[std::string(variable.name)];
  }
  std::vector<ShownSetting> shown;
  for (const auto& [name, offer] : offered.variables) {
    if (const auto forced = exported_value(name, options, environment)) {
      shown.push_back({name, *forced, "flag -x"});
    } else if (const auto inherited = lookup(environment, name)) {
      shown.push_back({name, *inherited, "the environment"});
    } else if (offer.text) {
      options.exports.push_back(name + "=" + *offer.text);
      shown.push_back({name, *offer.text, offer.origin});
    }
  }
  return shown;
}

}  // namespace

void apply_defaults(Choices& choices, const std::vector<OwnOption>& table,
                    const Environment& environment) {
  Options& options = choices.options;
  OfferedDefaults offered = read_defaults(choices.config_file, environment);
  // Inside a rank, the outer xrun has said them once for all.
  if (!is_inside_rank(environment) || choices.show_config) {
    options.remarks.insert(options.remarks.end(), offered.warnings.begin(), offered.warnings.end());
  }

  std::map<std::string_view, std::string> passed_over;
  std::vector<std::string> taken;
  for (const OwnOption& option : table) {
    const auto found = offered.options.find(option.key());
    if (found == offered.options.end() || choices.origins.contains(option.key())) continue;
    const auto& [text, origin, is_off] = found->second;
    const auto reason = text ? reason_to_pass_over(option, *text, options, environment) : "";
    if (!reason.empty()) {
      passed_over[option.key()] = fmt::format("default; {} does not hold {}", origin, reason);
      continue;
    }
    choices.origins[option.key()] = origin;
    if (is_off) option.clear();
    if (!text) continue;
    option.set(origin, *text);
    taken.push_back(fmt::format("{} is {}, from {}", option.key(), quote(option.show()), origin));
  }
  for (const auto& [name, value, effect] : choices.foreign_variables) {
    taken.push_back(fmt::format("the effect of {}={}: {}", name, quote(value), effect));
  }
  if (options.verbose && !choices.show_config) {
    options.remarks.insert(options.remarks.end(), taken.begin(), taken.end());
  }

  ShownConfig shown{.variables = apply_variables(offered, options, environment)};
  // libxrun reads this one too, and must not outvote a flag.
  if (!options.verbose && choices.origins.contains("verbose") &&
      environment.contains("XRUN_OPT_VERBOSE")) {
    options.exports.insert(options.exports.begin(), "XRUN_OPT_VERBOSE=0");
  }
  if (!choices.show_config) return;

  passed_over.insert(choices.origins.begin(), choices.origins.end());
  for (const OwnOption& option : table) {
    if (option.defaults == Defaults::none) continue;
    const std::string& origin = passed_over.try_emplace(option.key(), "default").first->second;
    shown.settings.push_back({std::string(option.key()), option.show(), origin});
  }
  for (const auto& [name, value, effect] : choices.foreign_variables)
    shown.foreign.push_back({name, value, effect});
  shown.files = std::move(offered.files);
  options.answer = options.json ? config_as_json(shown) : config_as_text(shown);
}

}  // namespace xrun
