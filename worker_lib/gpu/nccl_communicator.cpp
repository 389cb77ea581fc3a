#include "worker_lib/gpu/nccl_communicator.hpp"

#include <cstdlib>
#include <future>

#include "common/error.hpp"
#include "common/nccl_settings.hpp"
#include "common/text.hpp"
#include "worker_lib/gpu/quiet_thread.hpp"

namespace xrun::worker {
namespace {

constexpr const char* id_key = "libxrun/nccl";
constexpr const char* hint = "; NCCL_DEBUG=INFO shows how far it gets";
constexpr Duration time_to_leave_nccl = 2s;
constexpr Duration time_to_dispose = 10s;
constexpr Duration time_to_hear_of_a_death = 500ms;

// xrun's agent has done this already, but another launcher has not.
void keep_nccl_on_proved_interface(const World& world) {
  const NodeAddress& node = world.rendezvous->welcome().nodes[world.node];
  for (const auto& [name, value] : nccl_interface_settings(current_environment(), node.interface,
                                                           node.address, node.other_interfaces)) {
    setenv(name.c_str(), value.c_str(), 0);
  }
}

}  // namespace

NcclCommunicator::NcclCommunicator(const Team& team, std::shared_ptr<const Device> device,
                                   nccl::Library library)
    : team_(team), device_(std::move(device)), library_(std::move(library)) {}

void NcclCommunicator::begin() {
  const World& world = team_.world;
  keep_nccl_on_proved_interface(world);
  nccl::UniqueId id{};
  if (world.rank == 0) {
    check(library_.get_unique_id(&id));
    world.rendezvous->put(id_key, std::string(id.begin(), id.end()));
  }
  world.rendezvous->fence();
  const std::string published = world.rendezvous->get(id_key).value_or("");
  if (published.copy(id.data(), id.size()) != id.size()) fail("rank 0 published no NCCL id");

  nccl::Config config;
  nccl::Comm comm = nullptr;
  const nccl::Result result = library_.init(&comm, world.size(), id, world.rank, &config);
  comm_ = comm;
  check(result);
}

void NcclCommunicator::await_start(const Signature& first_call) {
  await_settled(Patience::Limit::for_init(team_.world), [&] {
    return Patience::Awaited{team_.world.rank, "NCCL to start", activity_of(first_call) + hint};
  });
}

void NcclCommunicator::await_settled(const Patience::Limit& limit,
                                     const std::function<Patience::Awaited()>& awaited) {
  team_.poll_until([this] { return has_settled(); }, limit, awaited);
  // Some versions tidy this thread's state only at the communicator's next call. Until then a call
  // on another communicator, such as PyTorch's, fails or crashes.
  use([this, ranks = 0](nccl::Comm comm) mutable { return library_.count_ranks(comm, &ranks); });
}

void NcclCommunicator::enqueue(const Call& call, cuda::Stream stream) {
  // NCCL works in place only on the rank's own block, whereas we also allow the first.
  const Kind kind = call.signature.kind;
  const bool on_first_block = has_blocks(kind) && call.in == call.out;
  char* own_block = on_first_block ? call.out + team_.world.rank * call.bytes() : nullptr;
  Call placed = call;
  if (on_first_block && kind == Kind::allgather) {
    device_->copy(own_block, call.in, call.bytes(), stream);
    placed.in = own_block;
  } else if (on_first_block) {
    placed.out = own_block;
  }

  use([&](nccl::Comm comm) { return submit(placed, stream, comm); });
  // NCCL makes its connections in the first call.
  const bool connects = !std::exchange(used_, true);
  await_settled(connects ? Patience::Limit::for_init(team_.world) : team_.call_limit(), [&] {
    return Patience::Awaited{team_.world.rank,
                             connects ? "NCCL to connect" : "NCCL to queue the work",
                             activity_of(call.signature) + hint};
  });
  device_->copy(call.out, placed.out, call.bytes(), stream);
}

nccl::Result NcclCommunicator::submit(const Call& call, cuda::Stream stream,
                                      nccl::Comm comm) const {
  const Signature& signature = call.signature;
  const size_t count = signature.count;
  const int type = nccl::types[signature.dtype];
  const int op = nccl::ops[signature.op];
  switch (signature.kind) {
    case Kind::broadcast:
      return library_.broadcast(signature.root == team_.world.rank ? call.in : call.out, call.out,
                                count, type, signature.root, comm, stream);
    case Kind::allgather: return library_.allgather(call.in, call.out, count, type, comm, stream);
    case Kind::reduce_scatter:
      return library_.reduce_scatter(call.in, call.out, count, type, op, comm, stream);
    default: return library_.allreduce(call.in, call.out, count, type, op, comm, stream);
  }
}

nccl::Result NcclCommunicator::use(const std::function<nccl::Result(nccl::Comm)>& action) {
  std::unique_lock lock(in_nccl_);
  const nccl::Comm comm = comm_;
  team_.failure.throw_if_happened();  // only then can it have been aborted
  const nccl::Result result = action(comm);
  lock.unlock();
  check(result);
  return result;
}

nccl::Result NcclCommunicator::state_of(nccl::Comm comm) const {
  nccl::Result state = nccl::success;
  const nccl::Result asked = library_.get_state(comm, &state);
  return asked == nccl::success ? state : asked;
}

bool NcclCommunicator::has_settled() {
  return use([this](nccl::Comm comm) { return state_of(comm); }) == nccl::success;
}

void NcclCommunicator::check() {
  // A caller that is stuck inside NCCL must not keep the watcher from its deadlines.
  std::unique_lock lock(in_nccl_, std::try_to_lock);
  const nccl::Comm comm = comm_;
  if (!lock || comm == nullptr) return;
  const nccl::Result state = state_of(comm);
  lock.unlock();
  check(state);
}

void NcclCommunicator::check(nccl::Result result) const {
  if (result == nccl::success || result == nccl::in_progress) return;
  const char* last_error = library_.get_last_error(nullptr);
  const std::string detail(trim(last_error != nullptr ? last_error : ""));
  const std::string reason = fmt::format("NCCL failed: {}{}{}", library_.get_error_string(result),
                                         detail.empty() ? "" : ": ", detail);
  // If it is only the echo of a peer's death, that is the better story.
  const World& world = team_.world;
  const std::optional<int> peer = team_.host->departed_neighbour();
  if (!peer) world.rendezvous->check_for_abort(time_to_hear_of_a_death);
  if (!peer) fail("{}", reason);
  throw Fault(AbortCause::peer_left, *peer,
              fmt::format("{} left, and for {} {}", world.name_of(*peer), world.name_of(world.rank),
                          reason));
}

void NcclCommunicator::abort() {
  // NCCL wants no other thread inside. But one that is stuck there, behind a full launch queue, is
  // freed by nothing else. ThreadSanitizer follows a timed lock only on the system clock.
  const std::unique_lock lock(in_nccl_, std::chrono::system_clock::now() + time_to_leave_nccl);
  dispose(library_.abort, comm_.exchange(nullptr));
}

void NcclCommunicator::close() {
  use(library_.finalize);
  const Clock::time_point deadline = Clock::now() + time_to_dispose;
  bool flushed = false;
  team_.poll_until([&] { return (flushed = has_settled()) || Clock::now() > deadline; },
                   team_.call_limit(),
                   [&] {
                     return Patience::Awaited{team_.world.rank, "NCCL", "xrun_finalize"};
                   });
  dispose(flushed ? library_.destroy : library_.abort, comm_.exchange(nullptr));
}

// Both ways block while a graph that holds one of NCCL's calls is alive.
void NcclCommunicator::dispose(nccl::Result (*how)(nccl::Comm), nccl::Comm comm) const {
  if (comm == nullptr) return;
  std::packaged_task<void()> task([device = device_, how, comm] {
    const Device::Scope scope(*device);
    const HarmlessToCaptures harmless(device->driver());
    how(comm);
  });
  const std::future<void> done = task.get_future();
  std::thread thread = start_quiet_thread(std::move(task));
  if (done.wait_for(time_to_dispose) == std::future_status::ready) return thread.join();
  thread.detach();
  team_.announce(
      "NCCL is slow to shut down and is left to it; destroy CUDA graphs that hold its calls before "
      "xrun_finalize");
}

}  // namespace xrun::worker
