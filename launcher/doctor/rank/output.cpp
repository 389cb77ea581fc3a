#include "launcher/doctor/rank/output.hpp"

#include <unistd.h>

#include <climits>

namespace xrun::doctor {

int number_from_xrun(const char* variable) {
  return number_in(current_environment(), variable).value_or(0);
}

void emit(Finding finding) {
  static const int node = number_from_xrun("XRUN_NODE_RANK");
  write_all(STDOUT_FILENO, to_line(node, std::move(finding)));
}

std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) != nullptr ? resolved : path;
}

}  // namespace xrun::doctor
