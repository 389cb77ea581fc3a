#pragma once

#include <set>

#include "agent/frontends/front_end.hpp"

namespace xrun {

// What torchrun and horovodrun would tell a rank, and what JAX and TensorFlow look for. Those of an
// outer launcher have gone by now, and the rest are the user's, so it replaces only TF_CONFIG and
// values that cannot work.
class FrameworkVariables : public FrontEnd {
 public:
  explicit FrameworkVariables(const Context& context);

  void describe(int rank, Environment& environment) override;
  bool receive(const Frame&) override { return false; }

 private:
  void mend_inherited_values(int rank, Environment& environment);
  void describe_to_pytorch(int rank, Environment& environment) const;
  void describe_to_deepspeed(Environment& environment) const;
  void describe_to_jax(Environment& environment) const;
  void describe_to_horovod(int rank, Environment& environment) const;
  void check_world_size(const Environment& environment) const;

  Context context_;
  const NodeAddress& here_;
  const IpAddress& rank_0_address_;
  std::string tensorflow_workers_;
  std::set<std::string> topics_told_;
};

}  // namespace xrun
