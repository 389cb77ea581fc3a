#include "rendezvous/store/node_rendezvous.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

// A node with ranks 4 and 5 and one child.
struct NodeBench {
  std::vector<Frame> up;
  std::map<RankSessions::Id, std::vector<Frame>> down;
  NodeRendezvous node{Welcome{.nodes = {{"n1"}}},
                      0,
                      {4, 5},
                      1,
                      {[this](const Frame& frame) { up.push_back(frame); },
                       [this](auto id, const Frame& frame) { down[id].push_back(frame); }}};

  Frame ask(RankSessions::Id id, const auto& message) {
    node.sessions().receive(id, encode(message, 7));
    return down[id].back();
  }
};

}  // namespace

TEST_CASE_METHOD(NodeBench, "a fence goes up once for the subtree, and gets are then local") {
  for (const int rank : {4, 5}) {
    ask(rank, Join{.rank = rank});
    ask(rank, Put{std::to_string(rank), "mine"});
    ask(rank, Fence{});
  }
  REQUIRE(up.size() == 1);
  CHECK(up[0].type == FenceOpened::type);
  node.from_child(encode(FenceOpened{}));
  node.from_child(encode(FenceArrival{{}, {{"9", "theirs"}}}));
  REQUIRE(up.size() == 2);
  const Entries all = decode<FenceArrival>(up[1]).entries;
  CHECK(all == Entries{{"4", "mine"}, {"5", "mine"}, {"9", "theirs"}});

  node.from_parent(encode(FenceRelease{{}, all}));
  CHECK(down[5].back().type == FenceDone::type);
  CHECK(down[5].back().request == 7);
  CHECK(decode<Value>(ask(4, Get{"9"})).value == "theirs");
  CHECK(up.size() == 2);

  CHECK(decode<Welcome>(ask(44, Join{.rank = 4})).scope.generation == 1);
  CHECK_FALSE(decode<Value>(ask(44, Get{"9"})).value);
}

TEST_CASE_METHOD(NodeBench, "strangers, old attempts and other versions are refused") {
  CHECK(ask(1, Join{.rank = 6}).type == Refusal::type);
  CHECK(ask(2, Join{.rank = 4, .attempt = 3}).type == Refusal::type);
  CHECK_THAT(decode<Refusal>(ask(3, Join{.protocol = 6, .rank = 4})).reason,
             Mentions("libxrun speaks protocol 6 but xrun"));
}

TEST_CASE_METHOD(NodeBench, "leaving during init aborts the generation, for latecomers too") {
  ask(1, Join{.rank = 4});
  node.sessions().closed(1);
  CHECK(decode<Abort>(up.at(0)).culprit == 4);
  node.from_parent(up[0]);
  CHECK(ask(2, Join{.rank = 5}).type == Abort::type);
}

TEST_CASE_METHOD(NodeBench, "a subtree tells of each abort and each slow call once") {
  ask(1, Join{.rank = 4});
  for (const Frame& frame : {encode(Abort{}), encode(Abort{.scope = {.generation = 1}}),
                             encode(Notice{"call 1", "", Notice::Kind::slow_call}),
                             encode(Notice{"call 2", "", Notice::Kind::slow_call})}) {
    up.clear();
    node.sessions().receive(1, frame);
    CHECK(node.from_child(frame));
    CHECK(up.size() == 1);
  }
  up.clear();
  for (int i = 0; i < 2; ++i)
    node.from_child(encode(Notice{.kind = Notice::Kind::unreachable_peer}));
  CHECK(up.size() == 2);
}

TEST_CASE_METHOD(NodeBench, "a node names its ranks that have not entered a fence") {
  const auto absent = [&] {
    node.from_parent(encode(AbsenceQuery{}));
    return decode<Absent>(up.back()).ranks;
  };
  CHECK(absent() == std::vector{4, 5});
  ask(1, Join{.rank = 5});
  ask(1, Fence{});
  CHECK(absent() == std::vector{4});
}

TEST_CASE_METHOD(NodeBench, "an MPI rank is in init until its first fence is released") {
  const FenceId first{Scope::of_mpi(0, 0)};
  Entries released;
  node.mpi_fences().on_release([&](const FenceRelease& release) { released = release.entries; });
  node.mpi_fences().enter(first, 4, {});
  CHECK(node.phase_of(4) == RankPhase::in_init);
  CHECK(node.phase_of(5) == RankPhase::running);
  node.from_parent(encode(FenceRelease{first, {{"k", "v"}}}));
  CHECK(released == Entries{{"k", "v"}});
  CHECK(node.phase_of(4) == RankPhase::joined);
}

TEST_CASE_METHOD(NodeBench, "a request that the root would refuse stops at the rank's own link") {
  ask(1, Join{.rank = 4});
  CHECK_THROWS_AS(ask(1, StoreRequest{.key = std::string(1025, 'k')}), ProtocolError);
  CHECK(up.empty());
}
