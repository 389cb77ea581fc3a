#pragma once

#include <string>

namespace xrun {

struct Host {
  std::string name;  // as written, without "user@" or IPv6 brackets
  int slots = 1;
  std::string user;  // empty: ssh decides
};

}  // namespace xrun
