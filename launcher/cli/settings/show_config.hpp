// What --show-config prints.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace xrun {

struct ShownSetting {
  std::string name;
  std::string value;  // empty for none
  std::string origin;
};

struct ShownConfig {
  std::vector<ShownSetting> settings;
  std::vector<ShownSetting> variables;
  std::vector<ShownSetting> foreign;  // other launchers' variables, with their effects as origins
  std::vector<std::pair<std::string, bool>> files;  // each one tried, and whether it was read
};

std::string config_as_text(const ShownConfig& config);
std::string config_as_json(const ShownConfig& config);

}  // namespace xrun
