#pragma once

#include "agent/frontends/front_end.hpp"

namespace xrun {

// When LOCAL_SIZE says that all ranks are on one node, DeepSpeed on CPUs gives each a large buffer
// in /dev/shm, which it never removes. The name holds MASTER_PORT, so under xrun every job would
// leave new ones.
class DeepSpeedBuffers : public FrontEnd {
 public:
  explicit DeepSpeedBuffers(const Context& context);

  void describe(int rank, Environment& environment) override;
  bool receive(const Frame&) override { return false; }
  void rank_ended(int rank) override;

 private:
  std::string port_;
  std::vector<std::string> files_;
  int running_ = 0;
};

}  // namespace xrun
