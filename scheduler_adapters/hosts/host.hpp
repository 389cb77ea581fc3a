#pragma once

#include <string>

namespace xrun {

struct Host {
  std::string name;  // as written, without "user@" or IPv6 brackets
  int slots = 1;
  std::string user;        // empty: ssh decides
  int port = 0;            // ssh's; 0: ssh decides
  bool is_counted = true;  // false: the user gave no count, so it takes what the job needs
  int gpus = 0;            // that the job holds there, where its scheduler's variables say
};

}  // namespace xrun
