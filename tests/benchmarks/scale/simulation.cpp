#include "benchmarks/scale/simulation.hpp"

#include <csignal>
#include <deque>
#include <numeric>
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
  void lost_leaf() { lose(tree_.nodes - 2); }
  void lost_parent();
  void restart();

  void lose(int node);
  void on_every_node(const std::function<void(Ranks&)>& action);
  void on_every_node(void (Ranks::*action)(int), int rank);
  void run_until_quiet();
  void run_until(const std::function<bool()>& is_so);
  void run_until_ranks_end();
  void expect_ranks_on(int nodes) const;
  void expect_init();
  void expect(bool holds, std::string_view what) const;
  void expect_blame(int status, std::optional<int> culprit);
  Step take_step(std::string name);
  int any_rank();

  Setting setting_;
  TreeShape tree_;
  std::mt19937 random_;
  Network network_;
  Ticket ticket_{.tree = tree_, .may_lose_agents = true};
  Root root_{network_, tree_};
  std::deque<Node> nodes_;
  int rounds_ = 0;
  int remaining_ = tree_.nodes;
  int last_culprits_node_ = 0;
};

Cluster::Cluster(const Setting& setting)
    : setting_(setting),
      tree_{setting.nodes, setting.fanout},
      random_(setting.seed),
      network_(setting.nodes, setting.encrypts) {
  network_.add(root_node, root_, true);
  for (int node = 0; node < tree_.nodes; ++node) {
    const bool is_metered = node == 0 || node == tree_.nodes - 1;
    nodes_.emplace_back(network_, ticket_, node, setting.ranks_per_node,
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
  expect_init();
  measure("A rank crashes", &Cluster::crash);
  measure("The restart, with a check of the GPUs", &Cluster::restart);
  measure("A rank never calls `xrun_init`", &Cluster::absence);
  restart();
  fence();
  measure("A rank stalls in libxrun", &Cluster::stall);
  restart();
  measure("A rank stalls in PyTorch or MPI", &Cluster::watched_stall);
  restart();
  fence();
  measure("A node is lost", &Cluster::lost_leaf);
  restart();
  fence();
  measure("A child of the root is lost", &Cluster::lost_parent);
  restart();
  fence();
  expect_init();
  return steps;
}

void Cluster::plan() {
  network_.act(root_node,
               [&] { root_.make_plan(setting_.ranks_per_node, setting_.stall_seconds); });
}

void Cluster::wire_up() {
  std::vector<int> order(tree_.nodes);
  std::iota(order.rbegin(), order.rend(), 0);
  // About half come before their parents, and the metered leaf always does.
  std::shuffle(order.begin() + 1, order.end(), random_);
  for (const int node : order) network_.act(node, [&] { nodes_[node].start(); });
  run_until_quiet();
  expect_ranks_on(tree_.nodes);
  expect(std::ssize(root_.children()) == tree_.fanout, "only its children have called the root");
  for (const NodeAddress& node : root_.plan().launch.nodes)
    expect(node.interface == "ib0", "the fast network is chosen");
}

void Cluster::fence() {
  on_every_node(&Ranks::init, Ranks::nobody);
  run_until_quiet();
}

void Cluster::crash() {
  const int culprit = any_rank();
  on_every_node(&Ranks::see_crash, culprit);
  run_until_ranks_end();
  expect_blame(exit_status::signal_base + SIGSEGV, culprit);
}

void Cluster::absence() {
  const int culprit = any_rank();
  on_every_node(&Ranks::init, culprit);
  run_until_ranks_end();
  expect_blame(exit_status::deadline, culprit);
}

void Cluster::stall() {
  const int culprit = any_rank();
  on_every_node(&Ranks::warn_of_stall, culprit);
  run_until_quiet();
  on_every_node(&Ranks::give_up_on_stall, culprit);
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
    on_every_node([&](Ranks& ranks) { ranks.see_watched_wait(culprit, age); });
    run_until_quiet();
  }
  run_until_ranks_end();
  expect_blame(exit_status::deadline, culprit);
}

void Cluster::lost_parent() {
  constexpr int lost = 1;
  lose(lost);
  for (int i = 0; i < tree_.child_count(lost); ++i)
    expect(root_.children().contains(tree_.first_child(lost) + i), "its children are adopted");
}

void Cluster::lose(int node) {
  const std::string host = describe_host(node, 0).name_in_scheduler;
  network_.act(node, [&] { nodes_[node].vanish(); });
  --remaining_;
  run_until_ranks_end();
  expect_blame(exit_status::own_failure, std::nullopt);
  expect(root_.state().reason().find(host) != std::string::npos, "the lost node is named");
  on_every_node([this](Ranks& ranks) { expect(ranks.is_over(), "the other ranks have ended"); });
}

void Cluster::restart() {
  network_.act(root_node, [&] { root_.conclude_attempt(); });
  run_until([this] { return root_.is_in_attempt(); });
  expect_ranks_on(remaining_);
}

// A host that is blamed twice running would be left out.
int Cluster::any_rank() {
  last_culprits_node_ += 1 + static_cast<int>(random_() % (tree_.nodes - 1));
  last_culprits_node_ %= tree_.nodes;
  const int local = static_cast<int>(random_() % setting_.ranks_per_node);
  return last_culprits_node_ * setting_.ranks_per_node + local;
}

void Cluster::on_every_node(const std::function<void(Ranks&)>& action) {
  for (int node = 0; node < tree_.nodes; ++node) {
    if (Ranks* ranks = nodes_[node].ranks()) network_.act(node, [&] { action(*ranks); });
  }
}

void Cluster::on_every_node(void (Ranks::*action)(int), int rank) {
  on_every_node([&](Ranks& ranks) { (ranks.*action)(rank); });
}

void Cluster::run_until_quiet() {
  for (bool was_holding = true; was_holding;) {
    while (network_.run_round()) ++rounds_;
    was_holding = false;
    for (int node = 0; node < tree_.nodes; ++node)
      network_.act(node, [&] { was_holding |= nodes_[node].end_batch_pause(); });
  }
}

void Cluster::run_until(const std::function<bool()>& is_so) {
  for (run_until_quiet(); !is_so(); run_until_quiet()) {
    network_.act(root_node, [&] { expect(root_.skip_to_next_timer(), "the job does not hang"); });
  }
}

void Cluster::run_until_ranks_end() {
  run_until([this] { return root_.has_attempt_ended(); });
}

void Cluster::expect_ranks_on(int nodes) const {
  const int ranks = nodes * setting_.ranks_per_node;
  expect(root_.plan().ranks.size() == ranks && root_.record().count(&RankRecord::started) == ranks,
         "every rank has started");
}

void Cluster::expect_init() {
  on_every_node(
      [this](Ranks& ranks) { expect(ranks.has_finished_init(), "every rank has every port"); });
}

void Cluster::expect(bool holds, std::string_view what) const {
  if (!holds)
    fail("with {} nodes and seed {}, it is not true that {}", tree_.nodes, setting_.seed, what);
}

void Cluster::expect_blame(int status, std::optional<int> culprit) {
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
  const int fewest = 3 * setting.fanout + 2;
  if (setting.nodes < fewest) refuse_input("it takes {} nodes or more", fewest);
  return Cluster(setting).run();
}

}  // namespace xrun::simulation
