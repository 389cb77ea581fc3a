#include "launcher/startup/startup.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/membership_messages.hpp"
#include "rendezvous/protocol/ticket.hpp"
#include "rendezvous/tree/batcher.hpp"
#include "scheduler_adapters/remote_shell/remote_shell_process.hpp"
#include "scheduler_adapters/start/local_starter.hpp"

namespace xrun {
namespace {

constexpr Duration warn_after = 10s;

Ticket make_ticket(const Options& options, const Plan& plan, const Startup::Addition& addition) {
  const bool all_here = !addition.job_is_elsewhere && plan.is_all_here();
  return {.job_id = addition.job_id.empty() ? random_hex(12) : addition.job_id,
          .key = random_bytes(JobKey::bytes),
          .tree = {plan.ranks.nodes(), options.fanout},
          .loopback_only = all_here && (options.nics.empty() || plan.ranks.nodes() == 1),
          .nics = options.nics,
          .ports = options.ports,
          // Half, so that an agent's own account of a dead address beats the bare deadline.
          .dial_timeout = options.start_timeout / 2,
          .heartbeat_timeout = options.heartbeat_timeout,
          .find_gpus = options.gpu_binding != GpuBinding::none,
          .check_gpus = options.gpu_binding != GpuBinding::none && !options.doctor};
}

// Each node counts with a connection, which it holds until its parent has announced itself.
void check_open_file_limit(const Plan& plan) {
  const int usual = plan.remote_shell == "ssh" ? Starter::usual_open_files_per_host
                                               : RemoteShellProcess::open_files;
  size_t needed = 32;
  for (const Route route : plan.routes) {
    needed +=
        route == Route::scheduler ? plan.scheduler->traits.starter.open_files_per_host : usual;
  }
  const size_t limit = raise_open_file_limit();
  if (needed <= limit) return;
  fail("starting {} takes {} open files, but the hard limit (ulimit -Hn) is {}",
       count_of(plan.ranks.nodes(), "host"), needed, limit);
}

std::string with_advice(const std::string& text, const std::string& advice) {
  return advice.empty() ? text : text + "; " + advice;
}

std::string describe_gpus(const NodeGpus& gpus) {
  return gpus.tokens.empty() ? "no GPU" : "GPUs " + join(gpus.tokens, ",");
}

}  // namespace

Startup::Startup(const EventLoop& loop, const Options& options, const Plan& plan,
                 const Environment& environment, AgentProcesses& agents, Members* members,
                 Handlers handlers, std::optional<Addition> addition)
    : loop_(loop),
      options_(options),
      plan_(plan),
      environment_(environment),
      agents_(agents),
      handlers_(std::move(handlers)),
      has_witness_(addition.has_value()),
      addition_(std::move(addition).value_or(Addition{})),
      starters_(start_context(members), *plan.scheduler, options.start_method, options.ssh),
      ticket_(make_ticket(options, plan, addition_)),
      key_(ticket_.job_id, ticket_.key),
      wireup_(options, plan, environment, {addition_.first_agent, has_witness_, !may_lack_nics(0)},
              wireup_effects()),
      wireup_timer_(loop),
      warning_(loop),
      deadline_(loop) {
  ticket_.may_lose_agents = static_cast<bool>(handlers_.may_go_without);
}

Wireup::Effects Startup::wireup_effects() {
  return {.say = handlers_.say,
          .send = [this](int child, const Frame& frame) { links_.at(child)->send(frame); },
          .start_timer = std::bind_front(&Timer::start, &wireup_timer_),
          .node_named = std::bind_front(&Starters::node_named, &starters_),
          .gpus_held = [this](int node) { return starter_of(node).gpus_held(node); },
          .on_check_in = [this](int node) { starter_of(node).agent_checked_in(node); },
          .on_round =
              [this](int round) {
                if (round == 1 && options_.verbose) describe_agents();
                // A probe must run out of time first, or its sender would be left out as late.
                if (handlers_.may_go_without) start_deadline();
              },
          .may_go_without = handlers_.may_go_without,
          .on_left_out = std::bind_front(&Startup::leave_out, this),
          .on_failure = std::bind_front(&Startup::fail_start, this),
          .on_ready = [this] { finish(); }};
}

void Startup::begin() {
  check_open_file_limit(plan_);
  start_deadline();
  warning_.start(warn_after, [this] {
    handlers_.say({current_wait().as_warning(), Cause::still_waiting});
  });
  const bool may_have_orphans =
      (handlers_.on_orphan || handlers_.may_go_without) && !ticket_.tree.is_flat();
  if (may_have_orphans || std::ranges::count(plan_.routes, Route::local) < plan_.ranks.nodes())
    open_listener();
  if (may_have_orphans) wireup_.name_adopter(*ticket_.root);
  agents_.on_agent_gone(std::bind_front(&Startup::agent_gone, this));
  start_agents();
}

void Startup::start_agents() {
  if (!addition_.witness_path.empty()) {
    witness_context_.emplace(start_context(nullptr)).agent_path = addition_.witness_path;
    witness_starter_ = make_local_starter(*witness_context_);
    witness_starter_->start({0});
  }
  starters_.start(plan_.routes, witness_starter_ ? 1 : 0);
}

Starter& Startup::starter_of(int node) const {
  return node == 0 && witness_starter_ ? *witness_starter_ : starters_.of(plan_.routes[node]);
}

// A login node often has neither the network that --nic names nor a route to it.
bool Startup::may_lack_nics(std::optional<int> node) const {
  return node == 0 && addition_.has_stand_in && !options_.nics.empty();
}

StartContext Startup::start_context(Members* members) {
  return {.loop = loop_,
          .environment = environment_,
          .hosts = plan_.nodes,
          .agent_path = plan_.agent_path,
          .start_timeout = options_.start_timeout,
          .processes = agents_,
          .write_ticket = std::bind_front(&Startup::ticket_for, this),
          .on_local_agent = std::bind_front(&Startup::admit_local, this),
          .say =
              [this](const Diagnostic& notice) {
                if (!closed_) handlers_.say(notice);
              },
          .srun_arguments = options_.srun_arguments,
          .survives_lost_hosts = plan_.launch.is_elastic(),
          .make_joined_starter = std::bind_front(&Members::make_starter, members)};
}

void Startup::open_listener() {
  listener_.emplace(loop_, key_, root_node, ticket_.loopback_only, options_.ports,
                    std::bind_front(&Startup::take_caller, this));
  if (!ticket_.tree.is_flat())
    listener_->on_question(std::bind_front(&Startup::take_question, this));
  std::vector<Interface> candidates = {loopback_interface()};
  if (!ticket_.loopback_only) {
    // A login node often lacks the network that --nic names for the workers.
    const std::vector<Interface> all = list_interfaces();
    candidates = select_interfaces(all, options_.nics);
    if (candidates.empty()) candidates = select_interfaces(all, {});
  }
  // Every agent may call at once, at each of our addresses.
  listener_->expect_callers(plan_.nodes.size() * candidates.size());
  ticket_.root = {root_node, this_host_name(), listener_->port(), std::move(candidates)};
}

std::string Startup::ticket_for(std::optional<int> node, Route route) const {
  Ticket ticket = ticket_;
  ticket.node = node;
  if (may_lack_nics(node)) ticket.nics.clear();
  if (route == Route::local) ticket.root.reset();
  if (route == Route::ssh) ticket.limits = soft_limits_to_forward();
  ticket.has_member = route == Route::joined;
  return write_ticket(ticket);
}

void Startup::admit_local(Fd socket) {
  std::unique_ptr<Link>& link =
      local_callers_.emplace_back(std::make_unique<Link>(loop_, std::move(socket)));
  // If it closes first, its process has more to say than the link.
  link->receive([this, &link](const Frame& frame) { from_local(link, frame); }, [](const auto&) {});
}

void Startup::from_local(std::unique_ptr<Link>& link, const Frame& frame) {
  if (frame.type != Announcement::type) return take_caller(link, frame);
  wireup_.take_announcement(decode<Announcement>(frame), [&link](const Frame& answer) {
    if (link) link->send(answer);
  });
}

void Startup::take_question(Asker asker, const Frame& question) {
  wireup_.take_announcement(
      decode<Announcement>(question),
      std::bind_front(&Asker::answer, std::make_shared<Asker>(std::move(asker))));
}

void Startup::take_caller(std::unique_ptr<Link>& link, const Frame& first) {
  const int node = wireup_.identify(first);
  const AgentId agent = wireup_.agent_of(node);
  const bool is_orphan = first.type == Attach::type && !wireup_.tree().is_left_out(node);
  if (closed_ && handlers_.on_orphan && is_orphan)
    return handlers_.on_orphan(agent, std::move(link));
  if (!wireup_.admits(node)) return link->send(encode(Dismissal{agent}));

  Link& child = *(links_[node] = std::move(link));
  child.keep_heartbeat(options_.heartbeat_timeout, Link::Peer::child);
  const auto on_frame = std::bind_front(&Wireup::from_child, &wireup_, node);
  child.receive([on_frame](Frame frame) { unpack(std::move(frame), on_frame); },
                [on_frame, agent, &child](const std::string& reason) {
                  on_frame(encode(AgentLost{agent, reason, child.how_it_ended()}));
                });
  wireup_.take_caller(node, first);
}

void Startup::describe_agents() const {
  for (const int node : wireup_.tree().remaining()) {
    handlers_.say(fmt::format(
        "{}: agent started by {}, {}", plan_.nodes[node].name,
        plan_.routes[node] == Route::local ? "xrun itself" : agents_.process_of(node).name(),
        describe_gpus(wireup_.setup().gpus(node))));
  }
}

void Startup::describe_addresses(const Launch& launch) const {
  // The plan may have more ranks, which spares and growth could bring.
  const RankMap map = RankMap::from_blocks(launch.rank_map);
  for (const int node : wireup_.tree().remaining()) {
    std::string who = "the spare " + plan_.nodes[node].name;
    if (node < map.nodes())
      who = plan_.name_ranks({map.ranks_on(node).begin(), map.ranks_on(node).end()});
    const NodeAddress& chosen = launch.nodes[node];
    handlers_.say(
        fmt::format("{}: address {} on {}", who, chosen.address.text(), chosen.interface));
  }
}

void Startup::leave_out(int node) {
  links_.erase(node);
  agents_.give_up_on(node);
  if (ticket_.tree.child_count(node) > 0) start_deadline();  // for its children to call the root
}

void Startup::finish() {
  const NodeSetup& setup = wireup_.setup();
  StartedAgents started{setup.launch(), setup.ports(), setup.has_gpus()};
  if (options_.verbose) describe_addresses(started.launch);
  for (auto& [node, link] : links_) started.links[wireup_.agent_of(node)] = std::move(link);
  handlers_.on_orphan ? stop_waiting() : close();
  handlers_.on_ready(std::move(started));
}

void Startup::start_deadline() {
  if (options_.start_timeout > 0s) deadline_.start(options_.start_timeout, [this] { time_out(); });
}

void Startup::time_out() {
  WaitReport wait = current_wait();
  wait.waited = options_.start_timeout;
  wait.setting = "--start-timeout";
  start_deadline();  // for the others, if the job goes on
  wireup_.blame(wireup_.awaited(), exit_status::deadline, {wait.as_failure(), cause_of_delay()});
}

void Startup::agent_gone(const std::vector<int>& nodes, const std::string& how) {
  if (closed_) return;
  const FormingTree& tree = wireup_.tree();
  std::vector<int> missing = nodes;
  // Of those that are in place, their links tell.
  const auto is_settled = [&](int node) {
    return tree.is_in_place(node) || tree.is_left_out(node);
  };
  std::erase_if(missing, is_settled);
  if (!missing.empty() && agents_.is_running(missing.front())) {
    std::vector<int> named = starter_of(missing.front())
                                 .nodes_failed_in(agents_.process_of(missing.front()).last_words());
    std::ranges::sort(named);
    if (!named.empty() || handlers_.may_go_without)
      std::erase_if(missing, [&](int node) { return !std::ranges::binary_search(named, node); });
  }
  if (missing.empty()) return;
  const std::string text = with_last_words(
      fmt::format("cannot start the agent on {}: {}", plan_.name_nodes(missing), how),
      missing.front());
  wireup_.blame(missing, exit_status::own_failure,
                {with_advice(text, starter_of(missing.front()).advice_on_failure()),
                 agents_.process_of(missing.front()).cause()});
}

int Startup::agents_up() const { return wireup_.tree().calls(); }

WaitReport Startup::current_wait() const {
  const std::vector<int> awaited = wireup_.awaited();
  const std::string hosts = awaited.empty() ? "the agents" : plan_.name_nodes(awaited);
  if (wireup_.all_have_called())
    return {hosts, WaitReport::Until::it_does, "reach the other hosts"};
  const int node = awaited.front();
  return {.awaited = agents_.process_of(node).name(),
          .until = WaitReport::Until::it_does,
          .call = with_last_words("start the agent on " + hosts, node),
          .detail = starter_of(node).advice_on_delay()};
}

std::string Startup::with_last_words(std::string text, int node) const {
  const std::string last_words = agents_.process_of(node).last_words();
  if (!last_words.empty()) text += ": " + last_words;
  return text;
}

Cause Startup::cause_of_delay() const {
  const Cause known = wireup_.all_have_called()
                          ? Cause::other
                          : agents_.process_of(wireup_.awaited().front()).cause();
  return known != Cause::other ? known : Cause::host_down;
}

void Startup::fail_start(int status, const Diagnostic& message) {
  close();
  handlers_.on_failure(status, message);
}

void Startup::stop_waiting() {
  closed_ = true;
  wireup_.stop();
  warning_.cancel();
  deadline_.cancel();
  links_.clear();
  local_callers_.clear();
}

void Startup::close() {
  stop_waiting();
  handlers_.on_orphan = nullptr;
  // Not now, because the listener may be the one calling.
  loop_.post([this] { listener_.reset(); });
}

}  // namespace xrun
