#include "launcher/startup/wireup.hpp"

#include <algorithm>
#include <set>

#include "rendezvous/protocol/membership_messages.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

using Nodes = std::vector<int>;
using Texts = std::vector<std::string>;

// Each node has a slow network and a fast one. With the usual hosts, a and b hang from the root,
// c and d from a, e and f from b, and g from c.
struct StartingJob {
  explicit StartingJob(const std::string& flags = "", bool is_elastic = false,
                       Wireup::Roles roles = {}, const std::string& hosts = "a,b,c,d,e,f,g")
      : options(options_from(
            fmt::format("-H {} --fanout {} {} train", hosts, roles.has_witness ? 3 : 2, flags))),
        plan(make_plan(options, environment)),
        wireup(options, plan, environment, roles, effects(is_elastic)) {}

  Wireup::Effects effects(bool is_elastic) {
    Wireup::Effects all{
        .say = [this](const Diagnostic& message) { said.push_back(message.text); },
        .send = std::bind_front(&StartingJob::take_frame, this),
        .start_timer = [this](Duration, auto action) { timer = std::move(action); },
        .node_named = [](const std::string& name) { return name.at(0) - 'a'; },
        .gpus_held = [](int) { return std::nullopt; },
        .on_check_in = [](int) {},
        .on_round = [this](int number) { round = number; },
        .on_left_out = [this](int node) { left_out.push_back(node); },
        .on_failure = [this](int, const Diagnostic& fault) { failure = fault.text; },
        .on_ready = [this] { is_ready = true; }};
    if (is_elastic) {
      all.may_go_without = [this](const Nodes& nodes, const Diagnostic& fault) {
        said.push_back(fault.text);
        return (spare -= static_cast<int>(nodes.size())) >= 0;
      };
    }
    return all;
  }

  void take_frame(int child, const Frame& frame) {
    REQUIRE(wireup.tree().is_linked_to_root(child));
    if (frame.type == Dismissal::type)
      dismissed.emplace_back(child, *decode<Dismissal>(frame).agent);
    if (frame.type != Assignments::type) return;
    for (const Assignment& each : decode<Assignments>(frame).list) {
      assignments[each.node] = each;
      branch[each.node] = child;
    }
  }

  static IpAddress address(int network, int node) {
    return *IpAddress::parse(fmt::format("10.{}.0.{}", network, node + 1));
  }

  CheckIn description(int node) const {
    return {
        .node = node,
        .port = 7000 + node,
        .interfaces = {{"eth0", address(0, node), 24, 1000}, {"ib0", address(1, node), 24, 100000}},
        .gpus = {.tokens = short_of_gpus.contains(node) ? Texts{"0"} : Texts{"0", "1"}},
        .remark_on_limits = remarking.contains(node) ? "the stack is small" : ""};
  }

  // As one of an srun's tasks, which knows only its host's name.
  void announce(int node) {
    const CheckIn own = description(node);
    wireup.take_announcement({{}, plan.nodes[node].name, own.port, own.interfaces},
                             [this, node](const Frame& frame) { answers[node] = frame; });
  }

  std::optional<Contact> parent_of(int node) { return decode<Directions>(answers.at(node)).parent; }

  void hear(int node, const auto& message) {
    wireup.from_child(wireup.tree().top_of(node), encode(message));
  }

  void check_in(int node) {
    if (wireup.tree().parent_of(node) != root_node) return hear(node, description(node));
    REQUIRE(wireup.admits(node));
    wireup.take_caller(node, encode(description(node)));
  }

  void check_in_all() {
    for (const int node : wireup.tree().remaining()) check_in(node);
  }

  // The node probes all whom it was assigned, on those networks.
  void probe(int node, const Nodes& networks = {0, 1}, Nodes ports = {}) {
    ProbeReport report{.node = node, .round = round, .held_ports = std::move(ports)};
    for (const Contact& target : assignments.at(node).probes) {
      if (is_blocked(node, target.node)) {
        hear(node, StartFault{node, target.node, "port 1", Cause::unreachable});
        continue;
      }
      Proof& proof = report.proofs.emplace_back(Proof{target.node});
      for (const int network : networks) proof.addresses.push_back(address(network, target.node));
    }
    hear(node, report);
  }

  // Through as many rounds as it takes. Orphans come to the root.
  void finish() {
    for (int turn = 0; turn < 10 && !is_ready && failure.empty(); ++turn) {
      for (const int node : wireup.tree().remaining()) {
        if (!wireup.tree().is_in_place(node)) check_in(node);
      }
      if (timer) std::exchange(timer, nullptr)();
      for (const int node : wireup.tree().remaining()) probe(node);
    }
  }

  Environment environment;
  Options options;
  Plan plan;
  Wireup wireup;

  std::set<int> short_of_gpus;
  std::set<int> remarking;
  std::function<bool(int caller, int callee)> is_blocked = [](int, int) { return false; };
  int spare = 100;

  Texts said;
  std::map<int, Frame> answers;
  std::map<int, Assignment> assignments;
  std::map<int, int> branch;
  std::vector<std::pair<int, AgentId>> dismissed;  // by way of which child
  std::function<void()> timer;
  int round = 0;
  Nodes left_out;
  std::string failure;
  bool is_ready = false;
};

struct ElasticStart : StartingJob {
  ElasticStart() : StartingJob("", true) {}
};

}  // namespace

TEST_CASE_METHOD(StartingJob, "an agent is told its number at once, and its parent when it is up") {
  announce(6);
  CHECK(decode<Directions>(answers.at(6)).node == 6);
  CHECK_FALSE(parent_of(6));
  announce(2);
  CHECK(parent_of(6).value().port == 7002);
  CHECK_FALSE(parent_of(2));
  check_in(0);  // as over ssh, where it knows that the root is its parent
  CHECK(parent_of(2).value().host == "a");
  announce(1);
  CHECK(parent_of(1).value().node == root_node);
}

TEST_CASE_METHOD(StartingJob,
                 "each stage waits for the nodes at fault, and not for their subtrees") {
  for (const int node : {1, 2, 3, 4, 5, 6}) announce(node);
  CHECK(wireup.awaited() == Nodes{0});
  announce(0);
  for (const int node : {1, 4}) check_in(node);
  CHECK(wireup.all_have_called());
  CHECK(wireup.awaited() == Nodes{0, 5});
  for (const int node : {0, 2, 3, 5, 6}) check_in(node);
  for (const int node : {0, 1, 3, 4}) probe(node);
  CHECK(wireup.awaited() == Nodes{2, 5});
  for (const int node : {2, 5}) probe(node);
  CHECK_FALSE(is_ready);
  probe(6);
  CHECK(is_ready);
}

TEST_CASE_METHOD(StartingJob, "an agent that speaks out of turn is refused") {
  check_in(0);
  CHECK_FALSE(wireup.admits(0));
  for (const int node : {-1, 7}) {
    CHECK_THROWS_AS(wireup.identify(encode(description(node))), ProtocolError);
    CHECK_THROWS_AS(hear(0, StartFault{0, node}), ProtocolError);
  }
  CHECK_THROWS_AS(hear(2, CheckIn{.node = 2}), ProtocolError);
  CHECK_THROWS_AS(hear(0, ProbeReport{.round = 1}), ProtocolError);
  for (int node = 1; node < 7; ++node) check_in(node);
  CHECK_THROWS_AS(hear(0, ProbeReport{.round = 1, .proofs = {{7}}}), ProtocolError);
  probe(0);
  CHECK_THROWS_AS(probe(0), ProtocolError);
}

TEST_CASE_METHOD(StartingJob, "assignments go down each branch, and rank 0's has ports") {
  check_in_all();
  CHECK(branch == std::map<int, int>{{0, 0}, {1, 1}, {2, 0}, {3, 0}, {4, 1}, {5, 1}, {6, 0}});
  CHECK(assignments.at(0).ports_to_hold == 2);
  CHECK(assignments.at(6).ports_to_hold == 0);
  CHECK(assignments.at(6).gpus.tokens == Texts{"0", "1"});
}

TEST_CASE_METHOD(StartingJob, "ranks get the fast network only if the probes proved it") {
  const bool fast_works = GENERATE(false, true);
  const Nodes networks = fast_works ? Nodes{0, 1} : Nodes{0};
  check_in_all();
  probe(0, networks, {4001, 4002});
  for (int node = 1; node < 7; ++node) probe(node, networks);
  const Launch launch = wireup.setup().launch();
  for (int node = 0; node < 7; ++node)
    CHECK(launch.nodes.at(node).address == address(fast_works ? 1 : 0, node));
  CHECK(wireup.setup().ports().at(0).master == 4001);
  CHECK(wireup.setup().ports().at(0).jax == 4002);
}

TEST_CASE_METHOD(StartingJob, "hosts with the same remark on their limits share one notice") {
  remarking = {0, 2};
  check_in_all();
  CHECK(said == Texts{"a, c: the stack is small"});
}

TEST_CASE("a job does not start with too few GPUs, or too few ports for --tf-config") {
  StartingJob greedy("--gpus-per-rank 3");
  greedy.check_in_all();
  CHECK_THAT(greedy.failure, Mentions("--gpus-per-rank"));
  StartingJob tensorflow("--tf-config");
  tensorflow.check_in_all();
  tensorflow.probe(1);
  CHECK_THAT(tensorflow.failure, Mentions("--tf-config needs 1 port on b"));
}

TEST_CASE_METHOD(StartingJob, "a job that needs every host ends at the first failed probe") {
  is_blocked = [](int, int callee) { return callee == 3; };
  check_in_all();
  probe(2);
  CHECK(failure == "c cannot reach d port 1");
}

TEST_CASE_METHOD(ElasticStart, "the children of a node that never came hang from the root") {
  for (const int node : {1, 2, 3, 4, 5, 6}) announce(node);
  wireup.blame(wireup.awaited(), exit_status::deadline, "late");
  CHECK(parent_of(2).value().node == root_node);
  CHECK(parent_of(6).value().node == 2);
  announce(0);
  CHECK(answers.at(0).type == Dismissal::type);
  CHECK_FALSE(wireup.admits(0));
  finish();
  REQUIRE(is_ready);
  CHECK(left_out == Nodes{0});
  CHECK(branch == std::map<int, int>{{1, 1}, {2, 2}, {3, 3}, {4, 1}, {5, 1}, {6, 2}});
  const Launch launch = wireup.setup().launch();
  CHECK(launch.nodes.at(0).host.empty());
  for (int node = 1; node < 7; ++node) CHECK(wireup.setup().was_reached(node));
}

TEST_CASE_METHOD(ElasticStart, "after a loss the rest probe again, once its orphans have called") {
  check_in_all();
  for (const int node : {0, 1, 3}) probe(node);
  hear(0, AgentLost{AgentId{2}, "the connection closed"});
  CHECK(said == Texts{"lost contact with the agent on c: the connection closed"});
  CHECK(wireup.awaited() == Nodes{6});
  CHECK_FALSE(timer);
  wireup.take_caller(6, encode(Attach{AgentId{6}}));
  hear(6, AttemptDone{});
  std::exchange(timer, nullptr)();
  hear(4, ProbeReport{.node = 4, .round = 1});  // it was under way
  CHECK(wireup.awaited() == Nodes{0, 1, 6});
  finish();
  CHECK((is_ready && round == 2 && branch.at(6) == 6));
}

TEST_CASE_METHOD(ElasticStart, "a node with a sick GPU is dismissed by way of its branch") {
  check_in_all();
  hear(5, StartFault{5, {}, "GPU 0 has failed", Cause::gpu_fault});
  CHECK(said == Texts{"f: GPU 0 has failed"});
  CHECK(dismissed == std::vector{std::pair(1, AgentId{5})});
  hear(1, AgentLost{AgentId{5}});
  finish();
  CHECK((is_ready && left_out == Nodes{5}));
}

TEST_CASE("nodes with too few GPUs are left out together, unless the job cannot spare them") {
  StartingJob job("--gpus-per-rank 2", true);
  job.spare = GENERATE(1, 2);
  const bool can_spare = job.spare == 2;
  job.short_of_gpus = {3, 5};
  job.check_in_all();
  CHECK(job.said ==
        Texts{"--gpus-per-rank is 2, but the job has only 1 GPU on d, and too few on f"});
  CHECK(job.left_out == (can_spare ? Nodes{3, 5} : Nodes{}));
  job.finish();
  CHECK(job.is_ready == can_spare);
}

TEST_CASE_METHOD(ElasticStart, "a node that cannot call, or be called, is blamed alone") {
  const int faulty = GENERATE(range(0, 7));
  const int way = GENERATE(1, 2, 3);
  is_blocked = [=](int caller, int callee) {
    return (caller == faulty && way != 1) || (callee == faulty && way != 2);
  };
  finish();
  CHECK((is_ready && left_out == Nodes{faulty}));
}

TEST_CASE("the last node that is left keeps an address that was proved") {
  StartingJob job("", true, {}, "a,b");
  job.is_blocked = [](int, int callee) { return callee == 0; };
  job.finish();
  REQUIRE((job.is_ready && job.left_out == Nodes{0}));
  CHECK(job.wireup.setup().launch().nodes.at(1).address == StartingJob::address(1, 1));
}

TEST_CASE("a newcomer is not blamed for the witness's fault, nor the witness for a newcomer's") {
  const Wireup::Roles roles{.first_agent = AgentId{20}, .has_witness = true};
  StartingJob deaf_witness("", true, roles, GENERATE("a,b", "a,b,c"));
  deaf_witness.is_blocked = [](int, int callee) { return callee == 0; };
  deaf_witness.finish();
  CHECK((deaf_witness.failure == "b cannot reach a port 1" && deaf_witness.said.empty()));

  StartingJob one_pair("", true, roles, "a,b,c");
  one_pair.is_blocked = [](int caller, int callee) { return caller == 1 && callee == 0; };
  one_pair.finish();
  CHECK((one_pair.is_ready && one_pair.left_out == Nodes{1}));
  CHECK(one_pair.assignments.at(2).agent == AgentId{22});
}
