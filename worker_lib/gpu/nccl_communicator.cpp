#include "worker_lib/gpu/nccl_communicator.hpp"

#include <cstdlib>

#include "common/error.hpp"
#include "common/gpu/nccl_settings.hpp"
#include "common/text/text.hpp"

namespace xrun::worker {
namespace {

constexpr const char* id_key = "libxrun/nccl";
constexpr Duration time_to_leave_nccl = 2s;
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

NcclCommunicator::NcclCommunicator(const CommContext& context, std::shared_ptr<const Device> device,
                                   nccl::Library library)
    : context_(context),
      device_(std::move(device)),
      library_(std::move(library)),
      shutdown_(context, device_, library_, in_a_graph_) {}

void NcclCommunicator::begin() {
  const World& world = context_.world;
  keep_nccl_on_proved_interface(world);
  nccl::UniqueId id{};
  if (world.rank == 0) {
    check(library_.get_unique_id(&id));
    world.rendezvous->put(id_key, std::string(id.begin(), id.end()));
  }
  world.rendezvous->fence();
  const std::string published = world.rendezvous->get(id_key).value_or("");
  if (published.copy(id.data(), id.size()) != id.size())
    fail(Cause::nccl, "rank 0 published no NCCL id");

  nccl::Config config;
  nccl::Comm comm = nullptr;
  const nccl::Result result = library_.init(&comm, world.size(), id, world.rank, &config);
  comm_ = comm;
  check(result);
}

void NcclCommunicator::await_start(const Signature& first_call) {
  context_.poll_until(
      [this] { return has_settled(); }, StallDetector::Limit::for_init(context_.world),
      [&] {
        return StallDetector::Awaited{context_.world.rank, "NCCL to start",
                                      activity_of(first_call) + nccl::debug_hint, Cause::nccl};
      });
  await_settled();
}

void NcclCommunicator::await_settled() {
  context_.poll_until([this] { return has_settled(); });
  // Some versions tidy this thread's state only at the communicator's next call. Until then a call
  // on another communicator, such as PyTorch's, fails or crashes.
  use([this, ranks = 0](nccl::Comm comm) mutable { return library_.count_ranks(comm, &ranks); });
}

void NcclCommunicator::enqueue(const Call& call, cuda::Stream stream) {
  // NCCL works in place only on the rank's own block, whereas we also allow the first.
  const Kind kind = call.signature.kind;
  const bool on_first_block = has_blocks(kind) && call.in == call.out;
  char* own_block = on_first_block ? call.out + context_.world.rank * call.bytes() : nullptr;
  Call placed = call;
  if (on_first_block && kind == Kind::allgather) {
    device_->copy(own_block, call.in, call.bytes(), stream);
    placed.in = own_block;
  } else if (on_first_block) {
    placed.out = own_block;
  }

  use([&](nccl::Comm comm) { return submit(placed, stream, comm); });
  await_settled();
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
      return library_.broadcast(signature.root == context_.world.rank ? call.in : call.out,
                                call.out, count, type, signature.root, comm, stream);
    case Kind::allgather: return library_.allgather(call.in, call.out, count, type, comm, stream);
    case Kind::reduce_scatter:
      return library_.reduce_scatter(call.in, call.out, count, type, op, comm, stream);
    default: return library_.allreduce(call.in, call.out, count, type, op, comm, stream);
  }
}

nccl::Result NcclCommunicator::use(const std::function<nccl::Result(nccl::Comm)>& action) {
  std::unique_lock lock(in_nccl_);
  const nccl::Comm comm = comm_;
  context_.first_error.throw_if_happened();  // only then can it have been aborted
  const nccl::Result result = action(comm);
  lock.unlock();
  check(result);
  return result;
}

bool NcclCommunicator::has_settled() {
  return use([this](nccl::Comm comm) { return library_.state_of(comm); }) == nccl::success;
}

void NcclCommunicator::check() {
  // A caller that is stuck inside NCCL must not keep the watchdog from its deadlines.
  std::unique_lock lock(in_nccl_, std::try_to_lock);
  const nccl::Comm comm = comm_;
  if (!lock || comm == nullptr) return;
  const nccl::Result state = library_.state_of(comm);
  lock.unlock();
  check(state);
}

void NcclCommunicator::check(nccl::Result result) const {
  if (result == nccl::success || result == nccl::in_progress) return;
  const char* last_error = library_.get_last_error(nullptr);
  const std::string detail(trim(last_error != nullptr ? last_error : ""));
  const std::string reason = fmt::format("NCCL failed: {}{}{}", library_.get_error_string(result),
                                         detail.empty() ? "" : ": ", detail);
  // If it is only the echo of a peer's death, that explains more.
  const World& world = context_.world;
  const std::optional<int> peer = context_.transport->departed_neighbour();
  if (!peer) world.rendezvous->check_for_abort(time_to_hear_of_a_death);
  if (!peer) fail(Cause::nccl, "{}", reason);
  throw Fault(AbortCause::peer_left, *peer,
              fmt::format("{} left, and for {} {}", world.name_of(*peer), world.name_of(world.rank),
                          reason));
}

void NcclCommunicator::abort() {
  // NCCL wants no other thread inside. But one that is stuck there, behind a full launch queue, is
  // freed by nothing else. ThreadSanitizer follows a timed lock only on the system clock.
  const std::unique_lock lock(in_nccl_, std::chrono::system_clock::now() + time_to_leave_nccl);
  if (const nccl::Comm comm = comm_.exchange(nullptr)) shutdown_.abort(comm);
}

void NcclCommunicator::close(std::function<void()> afterwards) {
  shutdown_.close(comm_.exchange(nullptr), std::move(afterwards));
}

}  // namespace xrun::worker
