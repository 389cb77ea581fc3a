#include "launcher/startup/wireup.hpp"

#include "common/error.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

// Three nodes in a chain. Each has a slow network and a fast one.
struct StartingJob {
  explicit StartingJob(const std::string& flags = "")
      : options(options_from("-H a:2,b:2,c:2 " + flags + " train")), plan(make_plan(options, {})) {}

  static IpAddress address(int network, int node) {
    return *IpAddress::parse(fmt::format("10.{}.0.{}", network, node + 1));
  }

  void check_in(int node, const std::string& remark = "") {
    wireup.check_in(node, {.port = 7000 + node,
                           .interfaces = {{"eth0", address(0, node), 24, 1000},
                                          {"ib0", address(1, node), 24, 100000}},
                           .gpus = {.tokens = {"0", "1"}},
                           .remark_on_limits = remark});
  }

  std::vector<std::string> settle() {
    std::vector<std::string> texts;
    for (const Diagnostic& notice :
         wireup.settle_gpus(options, {}, [](int) { return std::nullopt; }))
      texts.push_back(notice.text);
    return texts;
  }

  void check_in_all() {
    for (const int node : {0, 1, 2}) check_in(node);
    settle();
  }

  // The node reaches all whom it was assigned, on those networks.
  void probe(int node, const std::vector<int>& networks, std::vector<int> ports = {}) {
    ProbeReport report{.held_ports = std::move(ports)};
    for (const Contact& target : wireup.assignment(node).probes) {
      Proof& proof = report.proofs.emplace_back(Proof{target.node});
      for (const int network : networks) proof.addresses.push_back(address(network, target.node));
    }
    wireup.take_probe_report(node, report);
  }

  Options options;
  Plan plan;
  Wireup wireup{plan, {3, 1}};
};

}  // namespace

TEST_CASE_METHOD(StartingJob, "start-up knows whom each of its stages waits for") {
  check_in(1);
  CHECK(wireup.awaited() == std::vector{0, 2});
  check_in(2);
  check_in(0);
  REQUIRE(wireup.all_checked_in());
  settle();
  probe(2, {0});
  CHECK(wireup.awaited() == std::vector{0, 1});
  probe(0, {0});
  CHECK_FALSE(wireup.all_have_probed());
  probe(1, {0});
  CHECK(wireup.all_have_probed());
}

TEST_CASE_METHOD(StartingJob, "an agent that speaks out of turn is refused") {
  check_in(0);
  CHECK_THROWS_AS(check_in(0), ProtocolError);
  CHECK_THROWS_AS(check_in(-1), ProtocolError);
  CHECK_THROWS_AS(check_in(3), ProtocolError);
  CHECK_THROWS_AS(wireup.check_in(1, {}), ProtocolError);
  CHECK_THROWS_AS(wireup.take_probe_report(0, {}), ProtocolError);
  check_in(1);
  check_in(2);
  CHECK_THROWS_AS(wireup.take_probe_report(0, {.proofs = {{3}}}), ProtocolError);
  wireup.take_probe_report(0, {});
  CHECK_THROWS_AS(wireup.take_probe_report(0, {}), ProtocolError);
}

TEST_CASE_METHOD(StartingJob,
                 "an assignment has the node's parent and GPUs, and rank 0's has ports") {
  check_in_all();
  const Assignment first = wireup.assignment(0);
  CHECK_FALSE(first.parent);
  CHECK(first.ports_to_hold == 2);
  const Assignment last = wireup.assignment(2);
  REQUIRE(last.parent);
  CHECK(last.parent->host == "b");
  CHECK(last.parent->port == 7001);
  CHECK(last.gpus.tokens == std::vector<std::string>{"0", "1"});
  CHECK(last.ports_to_hold == 0);
}

TEST_CASE_METHOD(StartingJob, "ranks get the fast network only if the probes proved it") {
  const bool fast_works = GENERATE(false, true);
  const std::vector<int> networks = fast_works ? std::vector{0, 1} : std::vector{0};
  check_in_all();
  probe(0, networks, {4001, 4002});
  probe(1, networks);
  probe(2, networks);
  const Launch launch = wireup.launch();
  for (const int node : {0, 1, 2})
    CHECK(launch.nodes.at(node).address == address(fast_works ? 1 : 0, node));
  CHECK(wireup.ports()[0].master == 4001);
  CHECK(wireup.ports()[0].jax == 4002);
}

TEST_CASE_METHOD(StartingJob, "hosts with the same remark on their limits share one notice") {
  check_in(2, "the stack is small");
  check_in(1);
  check_in(0, "the stack is small");
  CHECK(settle() == std::vector<std::string>{"a, c: the stack is small"});
}

TEST_CASE("a job does not start with too few GPUs, or too few ports for --tf-config") {
  StartingJob greedy("--gpus-per-rank 3");
  CHECK_THROWS_WITH(greedy.check_in_all(), Mentions("--gpus-per-rank"));
  StartingJob tensorflow("--tf-config");
  tensorflow.check_in_all();
  CHECK_THROWS_WITH(tensorflow.probe(1, {0}, {4001}), Mentions("--tf-config needs 2 ports on b"));
}
