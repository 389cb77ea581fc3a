// A file of defaults: one JSON object, with comments and trailing commas allowed.
#pragma once

#include <string>
#include <vector>

namespace xrun {

inline constexpr size_t largest_config_file = 64 << 10;

struct ConfigEntry {
  enum class Kind { null, boolean, scalar, list, object };

  std::string origin;  // "'file' line 3"
  std::string key;
  Kind kind = Kind::null;
  std::string text;                  // as written; a list's items have commas between them
  std::vector<ConfigEntry> members;  // of an object; they hold no list or object
};

// Throws an Error with the bad-input status, naming the file and line.
std::vector<ConfigEntry> parse_config_file(const std::string& path, const std::string& bytes);

}  // namespace xrun
