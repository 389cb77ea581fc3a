#include "launcher/plan/framework_plan.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

bool read_switch(const Launch& launch, std::string_view name, bool by_default) {
  const std::string value = value_for_ranks(launch, name);
  if (value.empty()) return by_default;
  if (value != "0" && value != "1") refuse_input("{} is 0 or 1, not {}", name, quote(value));
  return value == "1";
}

// The library that always resolves it stays in LD_PRELOAD, which not every program can bear.
OwnName choose_own_name(const Plan& plan, bool gloo) {
  constexpr std::string_view variable = "XRUN_OPT_RESOLVE_OWN_NAME";
  if (read_switch(plan.launch, variable, gloo && (plan.ranks.nodes() > 1 || plan.may_grow)))
    return OwnName::proved;
  return read_switch(plan.launch, variable, true) ? OwnName::proved_if_loopback
                                                  : OwnName::unchanged;
}

std::vector<std::string> inherited_coordinators(const Launch& launch) {
  std::vector<std::string> names;
  for (const CoordinatorVariable& variable : coordinator_variables) {
    const std::optional<std::string> value = lookup(launch.forwarded, variable.name);
    if (value && !launch.forced.contains(variable.name))
      names.emplace_back(variable.host_in(*value));
  }
  return names;
}

// The proved address of the one host that a name leads all the nodes to.
std::optional<IpAddress> common_target(const std::vector<NameTarget>& targets,
                                       const std::vector<NodeAddress>& nodes) {
  std::optional<IpAddress> host;
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (targets[node] == NameTarget::nowhere) return std::nullopt;
    if (targets[node] == NameTarget::other_host) continue;
    if (host && host != nodes[node].address) return std::nullopt;  // as docker0's address does
    host = nodes[node].address;
  }
  return host;
}

}  // namespace

void choose_ports(const RankMap& ranks, const std::function<const NodePorts&(int node)>& ports_of,
                  Launch& launch) {
  const NodePorts& of_rank_0 = ports_of(ranks.node_of(0));
  launch.master_port = of_rank_0.master;
  launch.frameworks.jax_port = of_rank_0.jax;
  launch.frameworks.tensorflow_ports.clear();
  for (int rank = 0; rank < ranks.size() && launch.tf_config; ++rank) {
    launch.frameworks.tensorflow_ports.push_back(
        ports_of(ranks.node_of(rank)).tensorflow.at(ranks.local_rank(rank)));
  }
}

FrameworkPlan::FrameworkPlan(const Plan& plan)
    : plan_(plan),
      serves_mpi_(read_switch(plan.launch, "XRUN_OPT_MPI", true)),
      ports_(plan.ranks.nodes()) {
  const Launch& launch = plan.launch;
  read_switch(launch, "XRUN_OPT_CONTAINER", true);  // only checked; the agents read it
  setup_.enabled = read_switch(launch, "XRUN_OPT_FRAMEWORKS", true);
  setup_.torchrun = launch.frameworks.torchrun;
  setup_.preload = launch.frameworks.preload;
  const std::string controller = to_lower(value_for_ranks(launch, "HOROVOD_CONTROLLER"));
  setup_.horovod_on_mpi =
      controller.empty() ? launch.frameworks.horovod_on_mpi : controller == "mpi";
  setup_.watch = read_switch(launch, "XRUN_OPT_HOOKS", true) && launch.frameworks.watch;
  if (setup_.watch) {
    setup_.line_buffer = read_switch(launch, "XRUN_OPT_LINE_BUFFER", true);
    setup_.own_name = choose_own_name(plan, controller == "gloo");
  }
  if (setup_.enabled && plan.ranks.nodes() > 1 && !plan.is_all_here())
    names_ = inherited_coordinators(launch);
  targets_.assign(names_.size(), std::vector<NameTarget>(plan.ranks.nodes()));
  if (plan.launch.tf_config && plan.ranks.size() > max_tensorflow_ranks) {
    refuse_input("--tf-config serves at most {} ranks, but the job has {}", max_tensorflow_ranks,
                 plan.ranks.size());
  }
}

int FrameworkPlan::tensorflow_ports_on(int node) const {
  return plan_.launch.tf_config ? plan_.ranks.local_size(node) : 0;
}

// TensorFlow's come first, then PyTorch's, then JAX's.
int FrameworkPlan::ports_wanted_on(int node) const {
  const bool may_have_rank_0 = node == plan_.ranks.node_of(0) || plan_.launch.is_elastic();
  return tensorflow_ports_on(node) + (setup_.enabled && may_have_rank_0 ? 2 : 0);
}

void FrameworkPlan::take_ports(int node, const std::vector<int>& ports) {
  const int needed = tensorflow_ports_on(node);
  if (std::ssize(ports) < needed) {
    fail(Cause::no_free_port,
         "--tf-config needs {} on {}, one for each rank, but found {} free; widen --port-range",
         count_of(needed, "port"), plan_.nodes[node].name, ports.size());
  }
  ports_[node].tensorflow.assign(ports.begin(), ports.begin() + needed);
  if (std::ssize(ports) == needed) return;
  ports_[node].master = ports[needed];
  ports_[node].jax = ports.back();  // if there is only one, most programs use only one framework
}

void FrameworkPlan::take_targets(int node, const std::vector<NameTarget>& targets) {
  for (size_t i = 0; i < std::min(targets.size(), names_.size()); ++i)
    targets_[i][node] = targets[i];
}

void FrameworkPlan::fill(Launch& launch) const {
  launch.serves_mpi = serves_mpi_;
  FrameworkSetup& setup = launch.frameworks = setup_;
  setup.spans_hosts =
      plan_.may_grow || std::ranges::any_of(launch.nodes, [&](const NodeAddress& node) {
        return node.address != launch.nodes.front().address;
      });
  if (!setup.spans_hosts && setup.own_name == OwnName::proved_if_loopback) {
    setup.own_name = OwnName::unchanged;
  }
  for (size_t i = 0; i < names_.size(); ++i) {
    if (const auto host = common_target(targets_[i], launch.nodes)) {
      setup.named_hosts.push_back({names_[i], *host});
    }
  }
}

}  // namespace xrun
