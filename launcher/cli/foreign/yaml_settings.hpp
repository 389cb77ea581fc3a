#pragma once

#include <optional>
#include <string>
#include <vector>

namespace xrun {

struct YamlSetting {
  std::string key;                   // "section.key" inside a section
  std::optional<std::string> value;  // none for YAML's null
  std::string origin;                // "'file' line 3", for messages
};

// Reads a YAML mapping whose values are scalars, or mappings of scalars. Throws an Error with the
// bad-input status for anything else, for an empty file, and for a key that is given twice.
std::vector<YamlSetting> read_yaml_settings(const std::string& path);

}  // namespace xrun
