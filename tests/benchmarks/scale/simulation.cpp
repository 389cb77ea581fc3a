#include "benchmarks/scale/simulation.hpp"

#include <csignal>
#include <deque>
#include <random>

#include "benchmarks/scale/node.hpp"
#include "benchmarks/scale/root.hpp"
#include "common/error.hpp"

namespace xrun::simulation {
namespace {

class Cluster {
 public:
  explicit Cluster(const Setting& setting);

  std::vector<Step> run();

 private:
  void plan();
  void wire_up();
  void fence();
  void crash();
  void stall();
  void watched_stall();
  void absence();
  void lost_node();

  void restart();
  void on_every_node(void (Node::*action)(int), int rank);
  void run_until_quiet();
  void run_until_ranks_end();
  void expect(bool holds, std::string_view what) const;
  void expect_blame(int status, std::optional<int> culprit) const;
  Step take_step(std::string name);
  int any_rank() { return static_cast<int>(random_() % root_.plan().ranks.size()); }

  Setting setting_;
  TreeShape tree_;
  std::mt19937 random_;
  Network network_;
  Root root_{network_};
  std::deque<Node> nodes_;
  int rounds_ = 0;
};

Cluster::Cluster(const Setting& setting)
    : setting_(setting),
      tree_{setting.nodes, setting.fanout},
      random_(setting.seed),
      network_(setting.nodes, setting.encrypts) {
  network_.add(root_node, root_, true);
  for (int node = 0; node < tree_.nodes; ++node) {
    const bool is_metered = node == 0 || node == tree_.nodes - 1;
    nodes_.emplace_back(network_, tree_, node, setting.ranks_per_node,
                        is_metered || setting.all_nodes_whole);
    network_.add(node, nodes_.back(), is_metered);
  }
}

std::vector<Step> Cluster::run() {
  std::vector<Step> steps;
  const auto measure = [&](std::string name, void (Cluster::*step)()) {
    take_step("");
    (this->*step)();
    steps.push_back(take_step(std::move(name)));
  };
  measure("Planning", &Cluster::plan);
  measure("Start-up", &Cluster::wire_up);
  measure("The two fences of `xrun_init`", &Cluster::fence);
  for (Node& node : nodes_) expect(node.has_finished_init(), "every rank has every port");
  measure("A rank crashes", &Cluster::crash);
  restart();
  measure("A rank never calls `xrun_init`", &Cluster::absence);
  restart();
  fence();
  measure("A rank stalls in libxrun", &Cluster::stall);
  restart();
  measure("A rank stalls in PyTorch or MPI", &Cluster::watched_stall);
  restart();
  fence();
  measure("A node is lost", &Cluster::lost_node);
  return steps;
}

void Cluster::plan() {
  network_.act(root_node,
               [&] { root_.make_plan(tree_, setting_.ranks_per_node, setting_.stall_seconds); });
}

void Cluster::wire_up() {
  for (int node = 0; node < tree_.nodes; ++node) network_.act(node, [&] { nodes_[node].start(); });
  run_until_quiet();
  expect(root_.record().count(&RankRecord::started) == root_.plan().ranks.size(),
         "every rank has started");
  for (const NodeAddress& node : root_.plan().launch.nodes)
    expect(node.interface == "ib0", "the fast network is chosen");
}

void Cluster::fence() {
  on_every_node(&Node::init, Node::nobody);
  run_until_quiet();
}

void Cluster::crash() {
  const int culprit = any_rank();
  on_every_node(&Node::see_crash, culprit);
  run_until_ranks_end();
  expect_blame(exit_status::signal_base + SIGSEGV, culprit);
}

void Cluster::absence() {
  const int culprit = any_rank();
  on_every_node(&Node::init, culprit);
  run_until_ranks_end();
  expect_blame(exit_status::deadline, culprit);
}

void Cluster::stall() {
  const int culprit = any_rank();
  on_every_node(&Node::warn_of_stall, culprit);
  run_until_quiet();
  on_every_node(&Node::give_up_on_stall, culprit);
  run_until_ranks_end();
  expect_blame(exit_status::deadline, culprit);
}

// With every alarm that the agents raise until --stall-timeout.
void Cluster::watched_stall() {
  const int culprit = any_rank();
  std::vector<Duration> ages = {wait_age::to_look, wait_age::to_prove, wait_age::to_warn_in_init};
  while (ages.back() < root_.plan().launch.stall_timeout)
    ages.push_back((ages.back() / wait_age::to_warn + 1) * wait_age::to_warn);
  std::erase_if(ages, [&](Duration age) { return age > root_.plan().launch.stall_timeout; });
  const Duration began = root_.now();
  for (const Duration age : ages) {
    expect(!root_.state().ending(), "the job goes on until its deadline");
    for (bool has_fired = true; has_fired; run_until_quiet())
      network_.act(root_node, [&] { has_fired = root_.advance_toward(began + age); });
    for (int node = 0; node < tree_.nodes; ++node)
      network_.act(node, [&] { nodes_[node].see_watched_wait(culprit, age); });
    run_until_quiet();
  }
  run_until_ranks_end();
  expect_blame(exit_status::deadline, culprit);
}

void Cluster::lost_node() {
  const int lost = tree_.nodes - 1;
  const int parent = tree_.parent_of(lost);
  network_.act(parent, [&] { nodes_[parent].lose_child(lost); });
  run_until_quiet();
  expect_blame(exit_status::own_failure, std::nullopt);
  expect(root_.state().reason().find(root_.plan().nodes[lost].name) != std::string::npos,
         "the lost node is named");
  expect(root_.record().count(&RankRecord::ended) == root_.plan().ranks.first_position(lost),
         "the other nodes' ranks have ended");
}

void Cluster::restart() {
  network_.act(root_node, [&] { root_.begin_attempt(); });
  run_until_quiet();
}

void Cluster::on_every_node(void (Node::*action)(int), int rank) {
  for (int node = 0; node < tree_.nodes; ++node)
    network_.act(node, [&] { (nodes_[node].*action)(rank); });
}

void Cluster::run_until_quiet() {
  for (bool was_holding = true; was_holding;) {
    while (network_.run_round()) ++rounds_;
    was_holding = false;
    for (int node = 0; node < tree_.nodes; ++node)
      network_.act(node, [&] { was_holding |= nodes_[node].end_batch_pause(); });
  }
}

void Cluster::run_until_ranks_end() {
  for (run_until_quiet(); !root_.state().all_ranks_ended(); run_until_quiet()) {
    network_.act(root_node, [&] { expect(root_.skip_to_next_timer(), "the job does not hang"); });
  }
}

void Cluster::expect(bool holds, std::string_view what) const {
  if (!holds)
    fail("with {} nodes and seed {}, it is not true that {}", tree_.nodes, setting_.seed, what);
}

void Cluster::expect_blame(int status, std::optional<int> culprit) const {
  const JobState& state = root_.state();
  expect(state.status() == status && state.culprit() == culprit,
         "this is the right verdict: " + state.reason());
}

Step Cluster::take_step(std::string name) {
  return {std::move(name), std::exchange(rounds_, 0), network_.take_cost(root_node),
          network_.take_cost(0), network_.take_cost(tree_.nodes - 1)};
}

}  // namespace

std::vector<Step> simulate(const Setting& setting) {
  if (setting.nodes <= setting.fanout) refuse_input("it takes more than {} nodes", setting.fanout);
  return Cluster(setting).run();
}

}  // namespace xrun::simulation
