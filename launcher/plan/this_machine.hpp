#pragma once

#include "common/net/interfaces.hpp"
#include "common/os/environment.hpp"
#include "scheduler_adapters/hosts/host.hpp"

namespace xrun {

// Tells whether a host is this machine, without asking a name server.
class ThisMachine {
 public:
  explicit ThisMachine(const Environment& environment);

  bool is(const Host& host);
  bool has(const IpAddress& address);

 private:
  std::string name_ = this_host_name();
  std::optional<std::string> user_;
  std::string name_in_scheduler_;
  std::vector<Interface> interfaces_;
};

std::string agent_beside_this_program();

}  // namespace xrun
