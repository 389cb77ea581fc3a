#include "rendezvous/protocol/framework_setup.hpp"

namespace xrun {

std::string_view CoordinatorVariable::host_in(std::string_view value) const {
  if (!has_port) return value;
  value = value.substr(0, value.rfind(':'));
  return value.starts_with('[') && value.ends_with(']') ? value.substr(1, value.size() - 2) : value;
}

std::string attempt_folder(const std::string& log_folder, int attempt) {
  return log_folder + "/attempt_" + std::to_string(attempt);
}

}  // namespace xrun
