#include "launcher/cli/settings/show_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string settings_table(std::string_view heading, const std::vector<ShownSetting>& rows,
                           std::string_view last_heading = "FROM") {
  size_t name_width = heading.size();
  for (const ShownSetting& row : rows) name_width = std::max(name_width, row.name.size());
  const auto line = [&](std::string_view name, std::string_view value, std::string_view origin) {
    return fmt::format("{:<{}}  {:<12}  {}\n", name, name_width, value, origin);
  };
  std::string text = line(heading, "VALUE", last_heading);
  for (const auto& [name, value, origin] : rows) {
    const bool is_plain = std::ranges::none_of(value, [](unsigned char c) { return c < ' '; });
    text += line(harmless(name), value.empty() ? "-" : is_plain ? value : quote(value), origin);
  }
  return text + "\n";
}

}  // namespace

std::string config_as_text(const ShownConfig& config) {
  std::string text = settings_table("SETTING", config.settings);
  if (!config.variables.empty()) text += settings_table("VARIABLE", config.variables);
  if (!config.foreign.empty())
    text += settings_table("MPIRUN'S VARIABLE", config.foreign, "EFFECT");
  for (const auto& [path, was_read] : config.files) {
    text += fmt::format("{:<8}  {}\n", was_read ? "read" : "not read", path);
  }
  return text;
}

std::string config_as_json(const ShownConfig& config) {
  using nlohmann::json;
  json whole = {{"version", 1}, {"env", json::object()}};
  for (const auto& [name, value, origin] : config.settings) {
    whole["settings"][name] = {{"value", value.empty() ? json() : json(value)}, {"from", origin}};
  }
  for (const auto& [name, value, origin] : config.variables) {
    whole["env"][name] = {{"value", value}, {"from", origin}};
  }
  for (const auto& [name, value, effect] : config.foreign) {
    whole["other_launchers"][name] = {{"value", value}, {"effect", effect}};
  }
  for (const auto& [path, was_read] : config.files) {
    whole["files"].push_back({{"path", path}, {"read", was_read}});
  }
  return whole.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace xrun
