#include "common/error.hpp"
#include "launcher/mpi/mpi_services.hpp"
#include "launcher/mpi/spawn_plan.hpp"
#include "scheduler_adapters/schedulers.hpp"
#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

using namespace xrun;

namespace {

using Outcome = MpiReply::Outcome;
using Places = std::vector<int>;

Plan wired(Plan plan) {
  for (const Host& host : plan.nodes) plan.launch.nodes.push_back({host.name});
  return plan;
}

struct Spawner {
  explicit Spawner(const std::string& flags) : options(options_from(flags + " parent")) {}

  SpawnOrder order(int ranks, const Entries& info = {}) const {
    return read_spawn_request({.commands = {{ranks, {"child"}, {}, info}}}, {plan}, slots,
                              options.placement.map_by);
  }

  Places place(int ranks, const Entries& info = {}) const {
    return slots.place(order(ranks, info).slots).value_or(Places{});
  }

  Options options;
  Plan plan = wired(make_plan(options, {}));
  SlotTable slots{options, plan, idle_hosts(plan)};
};

// Two worlds, each of two ranks on two nodes.
struct Services {
  void hear(const auto& message) { REQUIRE(services.receive(encode(message))); }

  void name(NameRequest::Operation operation, int id, const std::string& value = "") {
    hear(NameRequest{{.id = id}, operation, "name", value, 4s});
  }

  void tick() { std::exchange(timer, {})(); }

  Plan plan = wired(plan_from("-H a,b program"));
  std::map<int, ProcessEnd> ended;
  std::map<int, MpiReply> replies;  // by the caller's id
  std::string said;
  std::function<void()> timer;
  MpiServices services{
      {.find_world =
           [this](int spawn) {
             return spawn < 2 ? std::optional(WorldView{plan, ended}) : std::nullopt;
           },
       .to_node =
           [this](int, int, const Frame& frame) {
             const auto reply = decode<MpiReply>(frame);
             replies[reply.caller.id] = reply;
           },
       .after = [this](Duration, const std::function<void()>& action) { timer = action; },
       .say = [this](const Diagnostic& message) { said += message.text; },
       .is_ending = [] { return false; }}};
};

}  // namespace

TEST_CASE("a spawn fills the free slots in order, or goes round the hosts") {
  const Spawner job("-H a:2,b:2,c:2 -np 1");
  CHECK(universe_size(job.options, job.plan) == 6);
  CHECK(job.place(4) == Places{0, 1, 1, 2});
  CHECK(job.place(4, {{"map_by", "node"}}) == Places{0, 1, 2, 1});
  CHECK(job.place(3, {{"map_by", "PPR:1:NODE"}}) == Places{0, 1, 2});
  CHECK(job.place(4, {{"map_by", "PPR:1:NODE"}}).empty());
  CHECK(job.place(3, {{"host", "c,b"}}) == Places{2, 1, 2});
  CHECK(job.place(6).empty());
}

TEST_CASE("a spawn exceeds the slots only where the user has allowed that") {
  CHECK(Spawner("-H a:1,b:1 -np 1 --oversubscribe").place(4) == Places{1, 0, 1, 0});
  CHECK(Spawner("-H a:1,b:1 -np 1 --universe-size 4").place(3) == Places{1, 0, 1});
  CHECK(Spawner("-H a:1,b:1 -np 1 --universe-size 4").place(4).empty());
  CHECK(Spawner("-np 1").place(500).size() == 500);
}

TEST_CASE("hosts with no count take the spawned ranks that fit nowhere else") {
  CHECK(Spawner("-H localhost -np 1").place(3) == Places{0, 0, 0});
  CHECK(Spawner("-H a:2,b,c -np 1").place(6) == Places{0, 1, 2, 1, 2, 1});
  CHECK(Spawner("-H a:2,b -np 1").place(2, {{"host", "a"}}).empty());
}

TEST_CASE("a later program's hosts are a host list, and torchrun's flags on one node are none") {
  const Spawner job("-np 1 first : -H b:5000 -np 1");
  CHECK(universe_size(job.options, job.plan) >= 5000);
  CHECK(job.place(5000, {{"host", "b"}}).empty());
  Spawner alone("--standalone --nproc-per-node 1 --no-python");
  alone.plan.scheduler = find_scheduler("slurm");
  REQUIRE(alone.plan.scheduler != Scheduler::none);
  CHECK(SlotTable(alone.options, alone.plan, {}).place(alone.order(50).slots));
}

TEST_CASE("a rank file's CPUs are not for spawned ranks") {
  Spawner job("-H a:2 -np 1");
  job.plan.launch.cpus.by_host = {{"a"}};
  CHECK(plan_spawn(job.plan, 1, job.order(1), {0}, job.slots).plan.launch.cpus.by_host.empty());
}

TEST_CASE("only the slots of spawned ranks are worth waiting for") {
  Spawner job("-H a:2 -np 1");
  job.slots.take_slot(0);
  CHECK(job.place(1).empty());
  CHECK(job.slots.would_fit_without_spawned_ranks(job.order(1).slots));
  CHECK_FALSE(job.slots.would_fit_without_spawned_ranks(job.order(2).slots));
  job.slots.free_slot(0, true);
  CHECK(job.place(1) == Places{0});
}

TEST_CASE("a spawn with a bad count or info key is refused") {
  const Spawner job("-H a:2 -np 1");
  CHECK_THROWS_AS(job.order(0), Error);
  CHECK_THROWS_AS(job.order(2'000'000), Error);
  CHECK_THROWS_WITH(job.order(1, {{"env", "NAME"}}), Mentions("NAME=VALUE"));
  CHECK_THROWS_WITH(job.order(1, {{"host", "a:x"}}), Mentions("info key 'host'"));
  CHECK_THROWS_WITH(job.order(1, {{"hostfile", "/absent"}}), Mentions("/absent"));
}

TEST_CASE_METHOD(Services, "a name is published once, and is gone when it is unpublished") {
  using enum NameRequest::Operation;
  name(publish, 1, "port");
  name(publish, 2, "other");
  name(look_up, 3);
  name(unpublish, 4);
  name(look_up, 5);
  name(unpublish, 6);
  CHECK(replies.at(2).outcome == Outcome::exists);
  CHECK(replies.at(3).data == "port");
  CHECK(replies.at(4).outcome == Outcome::done);
  CHECK(replies.at(5).outcome == Outcome::not_found);
  CHECK(replies.at(6).outcome == Outcome::not_found);
}

TEST_CASE_METHOD(Services,
                 "values for one reader go to those who wait in turn, until they give up") {
  using enum NameRequest::Operation;
  for (const int id : {1, 2, 3}) name(await, id);
  name(publish_for_one, 4, "first");
  name(publish_for_one, 5, "second");
  CHECK(replies.at(1).data == "first");
  CHECK(replies.at(2).data == "second");
  tick();
  tick();
  CHECK_FALSE(replies.contains(3));
  tick();
  CHECK(replies.at(3).outcome == Outcome::timed_out);
}

TEST_CASE_METHOD(Services, "a fence of two worlds waits for each node that has members") {
  const std::vector<RankId> members{{1, 0}, {SubsetFence::all_ranks, 1}};
  hear(SubsetFence{{.spawn = 1, .node = 1, .id = 1}, "connect", members, "c"});
  hear(SubsetFence{{.spawn = 0, .node = 1, .id = 2}, "connect", members, "a"});
  hear(SubsetFence{{.spawn = 1, .node = 0, .id = 3}, "another", members, "x"});
  CHECK(replies.empty());
  hear(SubsetFence{{.spawn = 1, .node = 0, .id = 4}, "connect", members, "b"});
  CHECK(replies.size() == 3);
  CHECK(replies.at(2).data == "abc");
  CHECK(replies.at(2).worlds.size() == 2);
  hear(SubsetFence{{.id = 5}, "alone", {{0, 0}}});
  CHECK(replies.at(5).context_id != replies.at(2).context_id);
}

TEST_CASE_METHOD(Services, "a fence names a member that is late, and fails if one has ended") {
  hear(SubsetFence{{.id = 1}, "fence", {{0, 0}, {1, 0}}});
  for (int ticks = 0; ticks < 31; ++ticks) tick();
  CHECK_THAT(said, Mentions("still waiting for rank 1 on b"));
  CHECK(replies.empty());
  ended[1] = {};
  tick();
  CHECK_THAT(said, Mentions("rank 1 on b left"));
  CHECK(replies.at(1).outcome == Outcome::failed);
  hear(SubsetFence{{.id = 2}, "fence", {{0, 0}, {0, 2}}});
  CHECK(replies.at(2).outcome == Outcome::not_found);
}
