#include "worker_lib/gpu/gpu_collectives.hpp"

#include "common/error.hpp"
#include "common/gpu/nccl_settings.hpp"
#include "common/text/text.hpp"
#include "worker_lib/gpu/routing/report.hpp"

namespace xrun::worker {
namespace {

RankFacts::Binder binder_in(const Environment& environment) {
  if (lookup(environment, "CUDA_VISIBLE_DEVICES").value_or("").starts_with("MIG-")) {
    return RankFacts::Binder::mig;
  }
  if (lookup(environment, "XRUN_GPU_BIND") == "isolate") return RankFacts::Binder::xrun_isolate;
  const bool task_of_srun =
      environment.contains("SLURM_STEP_ID") && !environment.contains(agent_socket_variable);
  return task_of_srun ? RankFacts::Binder::slurm : RankFacts::Binder::program;
}

}  // namespace

void await_stream(const CommContext& context, const cuda::Driver& driver, cuda::Stream stream) {
  Event end(driver);
  end.record(stream);
  context.poll_until([&] { return end.has_passed(); }, context.call_limit(),
                     [&] { return stream_awaited_by(context.world.rank); });
}

GpuSettings::GpuSettings()
    : environment(current_environment()),
      shared(settings_to_share(environment, read_nccl_settings(environment))) {}

GpuCollectives::GpuCollectives(const CommContext& context, std::shared_ptr<const Device> device,
                               const GpuSettings& settings, Traffic traffic)
    : context_(context),
      device_(std::move(device)),
      environment_(settings.environment),
      settings_(settings.shared),
      traffic_(traffic) {}

GpuCollectives::~GpuCollectives() {
  try {
    const Device::Scope scope(*device_);
    nccl_.reset();
    staged_.reset();
  } catch (const std::exception&) {
    // The driver is gone, as in a program's last destructors, and has freed everything.
  }
}

void GpuCollectives::start(const Signature& first_call, NcclRoute* whole) {
  for (const std::string& bytes : context_.gather(first_call, to_bytes(own_facts()))) {
    // Another release may know other facts. Its own name comes first, and is enough to refuse it.
    RankFacts& facts = facts_.emplace_back();
    WireReader(bytes).read(facts.release);
    if (facts.release == XRUN_VERSION) facts = from_bytes<RankFacts>(bytes);
    facts.job_rank = context_.world.job_rank(static_cast<int>(facts_.size()) - 1);
  }
  choice_ = choose_route(facts_, traffic_);
  gather_peer_access(first_call);
  if (context_.world.rank == 0) announce_choice();

  if (choice_.route == XRUN_ROUTE_STAGED) staged_.emplace(context_, *device_);
  if (choice_.route == XRUN_ROUTE_NCCL) {
    nccl_.emplace(context_, device_, nccl_library_, choice_);
    nccl_->start(first_call, whole);
  } else if (whole != nullptr) {
    whole->split_without_part(first_call);
  }
}

RankFacts GpuCollectives::own_facts() {
  const World& world = context_.world;
  RankFacts facts{.node = world.node,
                  .host = world.host_of(world.rank),
                  .uuid = device_->uuid(),
                  .bus_id = device_->bus_id(),
                  .binder = binder_in(environment_),
                  .settings = settings_};
  device_->driver().get_version(&facts.driver_version);
  if (world.size() == 1 || lookup(settings_, require_route_variable) == "staged") return facts;
  try {
    nccl_library_ = nccl::open_library(environment_, facts.driver_version);
    facts.nccl_version = nccl_library_.version;
  } catch (const Error& error) {
    facts.nccl_problem = error.what();
  }
  return facts;
}

void GpuCollectives::gather_peer_access(const Signature& first_call) {
  std::string own;
  for (const int peer : context_.world.map.ranks_on(context_.world.node)) {
    own += static_cast<char>(device_->access_to(facts_[peer].uuid));
  }
  const std::vector<std::string> all = context_.gather(first_call, own);
  for (size_t rank = 0; rank < all.size(); ++rank) {
    for (const char access : all[rank])
      facts_[rank].peer_access.push_back(static_cast<xrun_peer_access>(access));
  }
}

void GpuCollectives::announce_choice() const {
  if (const std::string verbose = lookup(environment_, "XRUN_OPT_VERBOSE").value_or("");
      !verbose.empty() && verbose != "0") {
    std::vector<std::string> lines = report_lines(facts_, choice_, nccl_library_.path);
    // A job may have many parts.
    if (context_.world.whole != nullptr) lines.resize(facts_.size() > 1 ? 1 : 0);
    for (const std::string& line : lines) context_.announce(line);
  }
  std::vector<Diagnostic> warnings = choice_.warnings;
  if (const std::optional<std::string> warning = warn_of_hidden_peers(facts_);
      warning && choice_.route == XRUN_ROUTE_NCCL) {
    warnings.emplace_back(*warning, Cause::gpus_hidden);
  }
  // Each part would say the same of its own ranks.
  for (const Diagnostic& warning : warnings)
    context_.announce(warning, fmt::format("GPU route {} {}", static_cast<int>(traffic_),
                                           static_cast<int>(warning.cause)));
}

xrun_gpu_info GpuCollectives::describe(int rank) const {
  const World& world = context_.world;
  const RankFacts& its = facts_.at(rank);
  xrun_gpu_info info = XRUN_GPU_INFO_INIT;
  info.route = choice_.route;
  info.peer_access = its.node == world.node
                         ? facts_[world.rank].peer_access.at(world.map.local_rank(rank))
                         : XRUN_PEER_OTHER_NODE;
  its.uuid.copy(info.uuid, sizeof info.uuid - 1);
  its.bus_id.copy(info.bus_id, sizeof info.bus_id - 1);
  return info;
}

const std::string& GpuCollectives::report() {
  if (report_.empty())
    report_ = join(report_lines(facts_, choice_, nccl_library_.path), "\n") + "\n";
  return report_;
}

void GpuCollectives::run(const Signature& signature, std::span<const Call> calls,
                         cuda::Stream stream, bool capturing) {
  if (nccl_) return nccl_->run(signature, calls, stream, capturing);
  if (staged_) return staged_->run(signature, calls, stream);
  for (const Call& call : calls) device_->copy(call.out, call.in, call.out_block(0).size(), stream);
}

void GpuCollectives::run_after(const StreamMark& mark, const Signature& signature,
                               std::span<const Call> calls) {
  const Device::Scope scope(*device_);
  const HarmlessToCaptures harmless(device_->driver());
  const cuda::Stream stream = staged_->side_stream();
  mark.event().hold_back(stream);
  staged_->run(signature, calls, stream);
  wait(stream);
}

void GpuCollectives::check_nccl() {
  context_.first_error.throw_if_happened();
  nccl_->check();
  context_.world.rendezvous->check_for_abort();
}

void GpuCollectives::wait(cuda::Stream stream) {
  if (!nccl_) return await_stream(context_, device_->driver(), stream);
  nccl_->watch_wait([&] {
    Event end(device_->driver());
    end.record(stream);
    context_.poll_until([&] { return end.has_passed(); });
  });
  check_nccl();
}

void GpuCollectives::finish() {
  if (staged_) {
    context_.poll_until([this] { return staged_->is_idle(); }, context_.call_limit(),
                        [this] {
                          return StallDetector::Awaited{context_.world.rank,
                                                        "its copies to the GPU", "xrun_finalize"};
                        });
  }
  if (!nccl_) return context_.first_error.throw_if_happened();
  nccl_->await_all_work();
  check_nccl();
  nccl_->close();
}

}  // namespace xrun::worker
