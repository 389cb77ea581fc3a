#include "rendezvous/protocol/framework_setup.hpp"

namespace xrun {

std::string_view CoordinatorVariable::host_in(std::string_view value) const {
  if (!has_port) return value;
  value = value.substr(0, value.rfind(':'));
  return value.starts_with('[') && value.ends_with(']') ? value.substr(1, value.size() - 2) : value;
}

}  // namespace xrun
