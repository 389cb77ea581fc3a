#pragma once

#include "launcher/job/supervisor.hpp"
#include "launcher/membership/elastic_plan.hpp"
#include "unit/launcher/plan_from.hpp"

// A job whose agents the test plays, with a clock that the test moves. Agents go by their hosts.
struct SupervisedJob {
  using Duration = xrun::Duration;
  using AgentId = xrun::AgentId;

  explicit SupervisedJob(const std::string& line, bool starts = true)
      : options(options_from(line + " train")) {
    if (starts) start();
  }

  // Agent n holds ports 1000n + 1 and 1000n + 2.
  void start() {
    xrun::StartedAgents started{first.launch};
    for (int node = 0; node < at_capacity.ranks.nodes(); ++node) {
      started.launch.nodes.push_back({at_capacity.nodes[node].name});
      started.ports.push_back({.master = 1000 * node + 1, .jax = 1000 * node + 2});
      if (node < options.fanout && roster()[AgentId{node}].is_present())
        started.links[AgentId{node}] = nullptr;
    }
    supervisor.start(started);
  }

  xrun::RootEffects::After make_timers() {
    return [this, alive = std::make_shared<char>()](Duration delay,
                                                    const std::function<void()>& action) {
      timers.emplace(now + delay, [weak = std::weak_ptr(alive), action] {
        if (!weak.expired()) action();
      });
    };
  }

  void wait(Duration time) {
    const Duration end = now + time;
    while (!timers.empty() && timers.begin()->first <= end) {
      const auto timer = timers.extract(timers.begin());
      now = timer.key();
      timer.mapped()();
    }
    now = end;
  }

  xrun::Roster& roster() { return supervisor.roster(); }
  const xrun::Plan& plan() const { return supervisor.plan(); }
  AgentId id(const std::string& host) {
    return roster().those([&](const auto& agent) { return agent.host.name == host; }).back();
  }
  // "a a c": each rank's host.
  std::string layout() const {
    std::vector<std::string> hosts(plan().ranks.size());
    for (int rank = 0; rank < plan().ranks.size(); ++rank)
      hosts[rank] = plan().nodes[plan().ranks.node_of(rank)].name;
    return xrun::join(hosts, " ");
  }

  void hear(const std::string& host, const auto& message) {
    supervisor.from_child(roster().top_of(id(host)), encode(message));
  }
  void lose(const std::string& host, xrun::LinkEnd how = xrun::LinkEnd::closed) {
    hear(host, xrun::AgentLost{id(host), "gone", how});
  }
  void end_ranks(const std::string& host, int code) {
    for (const int rank : plan().ranks.ranks_on(plan().launch.node_of_agent(id(host)).value()))
      hear(host, xrun::RankEnded{rank, {.code = code}});
  }
  // For a child of the root.
  void finish(const std::string& host, int code) {
    end_ranks(host, code);
    hear(host, xrun::AttemptDone{});
  }
  // Every subtree that is left reports the attempt's end.
  void wind_down() {
    const auto is_busy_child = [](const xrun::Roster::Agent& agent) {
      return agent.state == xrun::Roster::State::active && agent.parent == AgentId::root;
    };
    for (const AgentId child : roster().those(is_busy_child))
      supervisor.from_child(child, encode(xrun::AttemptDone{}));
  }
  void fail_on(const std::string& host, Duration after = std::chrono::minutes(1)) {
    wait(after);
    end_ranks(host, 7);
    wind_down();
  }
  void lose_and_wait(const std::string& host) {
    lose(host);
    wind_down();
    wait(std::chrono::seconds(3));
  }
  void call_as_orphan(const std::string& host) {
    callers.insert(id(host));
    supervisor.orphan_called(id(host));
  }
  void report_health(const std::string& host, const std::string& fault = "") {
    hear(host, xrun::HealthReport{id(host), attempts, fault});
  }
  void arrive(const std::string& host, int slots) {
    const AgentId agent = roster().reserve(1);
    roster()[agent] = {
        .host = {host, slots}, .capacity = slots, .state = xrun::Roster::State::spare};
    supervisor.agents_arrived({agent});
  }
  int count_sent(xrun::MessageType type) const {
    return static_cast<int>(std::ranges::count(sent, type));
  }

  xrun::Options options;
  xrun::Plan first = make_elastic_plan(options, {});
  xrun::Plan at_capacity = plan_at_capacity(first, options);
  Duration now{};
  std::multimap<Duration, std::function<void()>> timers;
  std::vector<std::string> said;
  std::vector<xrun::MessageType> sent;
  std::set<AgentId> callers;
  int attempts = 0;
  bool has_ended = false;
  xrun::Supervisor supervisor{
      options,
      first,
      at_capacity,
      {.root = {.broadcast = [this](const xrun::Frame& frame) { sent.push_back(frame.type); },
                .say = [this](const xrun::Diagnostic& message) { said.push_back(message.text); }},
       .make_timers = [this] { return make_timers(); },
       .to_agent = [this](AgentId, const xrun::Frame& frame) { sent.push_back(frame.type); },
       .has_links = [] { return true; },
       .is_cut_from_parent = [](AgentId) { return false; },
       .when_scheduler_has_answered = [](const auto& then) { then(); },
       .on_attempt_start = [this] { ++attempts; },
       .on_attempt_end = [] {},
       .on_job_end = [this] { has_ended = true; },
       .adopt = [this](AgentId orphan) { return callers.erase(orphan) > 0; }}};
};
