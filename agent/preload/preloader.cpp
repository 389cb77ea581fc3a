#include "agent/preload/preloader.hpp"

#include <sys/wait.h>

#include <climits>
#include <future>

#include "agent/frontends/frameworks/rank_hooks.hpp"
#include "agent/preload/python_command.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using AnswerKind = ForkServer::Answer::Kind;

constexpr Duration time_between_waits = 5ms;
constexpr int waits_for_an_end = 200;
// Each takes about 20 ms. Ranks that are being forked must be known before they can be stopped.
constexpr int asks_after_cancelling = 100;

}  // namespace

Preloader::Preloader(const EventLoop& loop, std::function<void(Frame)> to_parent)
    : loop_(loop), to_parent_(std::move(to_parent)) {}

RankForker* Preloader::serve(const Launch& launch, int node) {
  if (launch.frameworks.preload.empty()) return nullptr;
  has_ranks_ = true;
  teaches_spares_ = node == 0 && launch.is_elastic();
  adopt_settings(launch);
  return this;
}

void Preloader::stand_by(const Launch& launch, Planner planner) {
  if (launch.frameworks.preload.empty()) return;
  has_ranks_ = teaches_spares_ = false;
  adopt_settings(launch);
  thread_.run([this, planner = std::move(planner)] {
    try {
      for (const auto& [program, ranks] : by_program(planner())) {
        if (!servers_.contains(program) && !given_up_.contains(program))
          start_server(program, ranks);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The attempt that has ranks here meets the same fault, and reports it.
    }
  });
}

void Preloader::adopt_settings(const Launch& launch) {
  thread_.run([this, programs = launch.programs,
               settings = PreloadSettings{.modules = launch.frameworks.preload,
                                          .umask = launch.umask,
                                          .has_hooks = launch.frameworks.watch,
                                          .learns = launch.may_restart(),
                                          .verbose = launch.verbose}] {
    programs_ = programs;
    settings_ = settings;
  });
}

void Preloader::learn(const LearnedModules& learned) {
  if (has_ranks_) return;  // its own ranks teach it
  learned_elsewhere_[learned.program] = learned;
  if (const auto news = news_.find(learned.program); news != news_.end())
    news->second.send(Frame{LearnedModules::type, 0, learned.modules});
}

void Preloader::listen_to(int program, Fd news) {
  news_.erase(program);
  Link& link = news_.try_emplace(program, loop_, std::move(news)).first->second;
  link.receive(std::bind_front(&Preloader::hear, this, program),
               [this, program](const std::string&) { news_.erase(program); });
  if (const auto learned = learned_elsewhere_.extract(program)) learn(learned.mapped());
}

void Preloader::hear(int program, const Frame& frame) {
  if (frame.type == LearnedModules::type) {
    if (teaches_spares_) to_parent_(encode(LearnedModules{program, frame.body}));
  } else if (has_ranks_) {
    to_parent_(encode(Notice{frame.body, frame.body}));
  }
}

void Preloader::run_on_thread(const std::function<void()>& task) {
  const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
  std::future<void> outcome = packaged->get_future();
  thread_.run([packaged] { (*packaged)(); });
  outcome.get();
}

std::map<int, Preloader::Ranks> Preloader::by_program(const Ranks& plans) const {
  std::map<int, Ranks> result;
  for (const RankPlan& plan : plans) result[program_of(programs_, plan.rank)].push_back(plan);
  return result;
}

void Preloader::await_servers(std::vector<RankPlan>& plans, const Caller& caller) {
  run_on_thread([&] {
    for (const auto& [program, ranks] : by_program(plans)) {
      if (!await_server(program, ranks, caller)) continue;
      for (RankPlan& plan : plans) {
        if (program_of(programs_, plan.rank) == program) plan.fork_server = program;
      }
    }
    set_awaited("");
  });
}

// Returns what prevents it.
std::optional<std::string> Preloader::start_server(int program, const Ranks& ranks) {
  ProcessSpec process = ranks.front().process;
  const std::optional<std::vector<std::string>> python = find_python_command(process);
  if (!python) {
    return fmt::format("{} is neither Python's own program nor a script whose first line names it",
                       quote(process.argv.front()));
  }
  if (auto obstacle = add_fork_server_hooks(*python, process)) return obstacle;
  auto [own_end, servers_end] = make_socket_pair();
  const pid_t group =
      servers_.try_emplace(program, process, settings_, ranks, std::move(servers_end))
          .first->second.group();
  loop_.post([this, program, news = std::make_shared<Fd>(std::move(own_end))] {
    listen_to(program, std::move(*news));
  });
  const std::lock_guard lock(mutex_);
  groups_.try_emplace(group);
  return std::nullopt;
}

bool Preloader::await_server(int program, const Ranks& ranks, const Caller& caller) {
  if (given_up_.contains(program) || caller.has_cancelled) return false;
  const bool is_new = !servers_.contains(program);
  if (const auto obstacle = is_new ? start_server(program, ranks) : std::nullopt) {
    give_up(program, *obstacle, caller);
    return false;
  }
  ForkServer& server = servers_.at(program);
  const ForkServer::Answer answer = server.check(ranks, [&](const std::string& module) {
    set_awaited(module.empty() ? "waiting for the fork server of --preload"
                               : fmt::format("importing {} for --preload", module));
    return !caller.has_cancelled;
  });
  std::string reason = answer.kind == AnswerKind::gone ? describe_end(server) : answer.text;
  switch (answer.kind) {
    case AnswerKind::ready: return true;
    case AnswerKind::not_awaited: return false;  // the next attempt may find it ready
    case AnswerKind::missing:
      retire(program);
      throw Error(exit_status::not_found, "--preload: " + reason, Cause::cannot_run);
    case AnswerKind::unsafe:
      if (!server.module().empty()) reason = "importing " + server.module() + " " + reason;
      break;
    default:
      if (is_new) break;
      caller.notify("preloading again, since " + reason);
      retire(program);
      return await_server(program, ranks, caller);
  }
  give_up(program, reason, caller);
  return false;
}

std::vector<pid_t> Preloader::fork_ranks(std::span<const RankPlan> plans, const Caller& caller) {
  std::vector<pid_t> pids;
  run_on_thread([&] {
    const int program = plans.front().fork_server.value_or(0);
    if (!servers_.contains(program)) return;
    ForkServer& server = servers_.at(program);
    set_awaited("waiting for the fork server of --preload");
    int asks = 0;
    const ForkServer::Answer answer = server.fork(plans, [&](const std::string&) {
      return !caller.has_cancelled || ++asks < asks_after_cancelling;
    });
    set_awaited("");
    if (answer.kind == AnswerKind::not_awaited) return retire(program);
    if (answer.kind != AnswerKind::forked) {
      return give_up(program, answer.kind == AnswerKind::gone ? describe_end(server) : answer.text,
                     caller);
    }
    for (const std::string_view word : split_words(answer.text))
      pids.push_back(parse_int(word, 2, INT_MAX).value());
    if (pids.size() != plans.size()) fail("the fork server named {} ranks", pids.size());
  });
  return pids;
}

void Preloader::give_up(int program, const std::string& reason, const Caller& caller) {
  given_up_.insert(program);
  retire(program);
  caller.notify("starting without --preload, since " + reason);
}

// Its socket has closed. A server that has learned modules is not its group's leader.
std::string Preloader::describe_end(const ForkServer& server) {
  if (server.has_been_ready()) return "the fork server has died";
  std::optional<ProcessEnd> end;
  for (int wait = 0; wait < waits_for_an_end && !end; ++wait) {
    std::this_thread::sleep_for(time_between_waits);
    int status = 0;
    if (waitpid(server.group(), &status, WNOHANG) > 0)
      note_end(server.group(), ProcessEnd::from_wait_status(status));
    const std::lock_guard lock(mutex_);
    end = groups_.at(server.group());
  }
  std::string text = "the fork server " + (end ? end->describe() : "closed its socket");
  if (!server.module().empty()) text += " while importing " + server.module();
  const std::string last_line = server.last_error_line();
  return last_line.empty() ? text : text + ": " + quote(last_line);
}

// Until it is gone, it must not pass for something that a rank left behind.
void Preloader::retire(int program) {
  if (!servers_.contains(program)) return;
  const pid_t group = servers_.at(program).group();
  servers_.erase(program);
  for (int wait = 0; wait < waits_for_an_end && waitpid(-group, nullptr, WNOHANG) >= 0; ++wait)
    std::this_thread::sleep_for(time_between_waits);
  const std::lock_guard lock(mutex_);
  groups_.erase(group);
}

void Preloader::set_awaited(std::string text) {
  const std::lock_guard lock(mutex_);
  awaited_ = std::move(text);
}

std::string Preloader::awaited() const {
  const std::lock_guard lock(mutex_);
  return awaited_;
}

bool Preloader::owns(const ProcessFacts& child) const {
  const std::lock_guard lock(mutex_);
  return groups_.contains(child.group);
}

void Preloader::note_end(pid_t pid, ProcessEnd end) {
  const std::lock_guard lock(mutex_);
  if (const auto group = groups_.find(pid); group != groups_.end()) group->second = end;
}

}  // namespace xrun
