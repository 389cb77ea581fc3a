// Users, schedulers and hosts themselves differ on whether a name has its domain.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace xrun {

// The same name in any case, or a short name and its fully qualified form.
bool same_host(std::string_view a, std::string_view b);

// Finds names by same_host.
class HostIndex {
 public:
  void add(const std::string& name);
  // The position in which it was added.
  std::optional<size_t> find(std::string_view name) const;

 private:
  std::multimap<std::string, std::pair<std::string, size_t>> by_short_name_;
};

}  // namespace xrun
