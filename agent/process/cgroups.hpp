#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

struct Cgroup {
  bool unified = false;  // version 2, whose files have other names
  std::string mount;
  std::string path;  // below the mount, beginning with '/'
};

// This process's cgroups that may have that controller. Tests give another `root` for the files.
std::vector<Cgroup> own_cgroups(std::string_view controller, const std::string& root = "");

}  // namespace xrun
