#include "rendezvous/store/store_cache.hpp"

#include <deque>

#include "rendezvous/store/store_server.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

// Nodes 0 and 1 in attempt 0, and node 2 in attempt 1. Frames wait until settle().
struct CachingNodes {
  explicit CachingNodes(size_t capacity = ImmediateStore::for_horovod.capacity)
      : root([this](int node, const Frame& frame) { down.emplace_back(node, frame); },
             {capacity, ImmediateStore::for_horovod.cost_of_key}) {
    for (int node = 0; node < 3; ++node) {
      nodes.emplace_back(Scope::of_horovod(node / 2), node, [this](const Frame& frame) {
        ++requests;
        root.receive(frame);
      });
    }
  }

  void settle() {
    for (; !down.empty(); down.pop_front()) {
      REQUIRE(nodes[down.front().first].receive(down.front().second));
    }
  }

  StoreReply await(const std::function<void(StoreCache::OnReply)>& ask) {
    std::optional<StoreReply> reply;
    ask([&](const StoreReply& answer) { reply = answer; });
    settle();
    return reply.value();
  }

  std::string get(int node, const std::string& key) {
    return await([&](const auto& reply) { nodes[node].get(key, reply); }).value.value_or("absent");
  }
  bool put(int node, const std::string& key, const std::string& value) {
    return await([&](const auto& reply) { nodes[node].put(key, value, reply); }).outcome ==
           StoreReply::Outcome::done;
  }
  void erase(int node, const std::string& key) {
    await([&](const auto& reply) { nodes[node].erase(key, reply); });
  }

  std::deque<std::pair<int, Frame>> down;
  StoreServer root;
  std::deque<StoreCache> nodes;
  int requests = 0;
};

}  // namespace

TEST_CASE_METHOD(CachingNodes, "polling costs the tree one request for each change") {
  const auto poll = [this](const std::string& expected) {
    requests = 0;
    for (int i = 0; i < 5; ++i) CHECK(get(0, "k") == expected);
    CHECK(requests == 1);
  };
  poll("absent");
  put(1, "k", "one");
  poll("one");
  put(1, "k", "two");
  poll("two");
  erase(1, "k");
  poll("absent");
}

TEST_CASE_METHOD(CachingNodes, "ranks that ask at once share a request") {
  put(1, "k", "v");
  std::string seen;
  for (int rank = 0; rank < 3; ++rank) {
    nodes[0].get("k", [&](const StoreReply& answer) { seen += answer.value.value_or("?"); });
  }
  settle();
  CHECK(seen == "vvv");
  CHECK(requests == 2);
}

TEST_CASE_METHOD(CachingNodes, "an attempt does not see another's keys") {
  put(0, "k", "first");
  CHECK(get(2, "k") == "absent");
  put(2, "k", "second");
  CHECK(get(1, "k") == "first");
}

TEST_CASE("a full store refuses puts, still answers truly, and regains all of its room") {
  CachingNodes tree(2000);
  for (int round = 0; round < 50; ++round) {
    REQUIRE(tree.put(0, "a", std::string(1700, 'x')));
    CHECK_FALSE(tree.put(0, "a", std::string(2000, 'x')));
    CHECK_FALSE(tree.put(0, "b", "v"));
    CHECK(tree.get(1, "a").size() == 1700);
    CHECK(tree.get(1, "b") == "absent");  // with no room to note the copy
    tree.erase(0, "a");
    CHECK(tree.put(0, "b", "v"));
    CHECK(tree.get(1, "b") == "v");
    tree.erase(0, "b");
  }
}

TEST_CASE_METHOD(CachingNodes, "the root takes no key or value past its limits") {
  CHECK_THROWS_AS(get(0, std::string(ImmediateStore::for_horovod.longest_key + 1, 'k')),
                  ProtocolError);
  CHECK_THROWS_AS(put(0, "k", std::string(ImmediateStore::for_horovod.longest_value + 1, 'v')),
                  ProtocolError);
}
