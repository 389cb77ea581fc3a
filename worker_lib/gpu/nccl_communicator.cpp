#include "worker_lib/gpu/nccl_communicator.hpp"

#include <cstdlib>

#include "common/error.hpp"
#include "common/gpu/nccl_settings.hpp"
#include "common/text/text.hpp"

namespace xrun::worker {
namespace {

constexpr Duration time_to_leave_nccl = 2s;
constexpr Duration time_to_hear_of_a_death = 500ms;

bool is_fine(nccl::Result result) { return result == nccl::success || result == nccl::in_progress; }

}  // namespace

void keep_nccl_on_proved_interface(const World& world) {
  const NodeAddress& node = world.rendezvous->welcome().nodes[world.of_job().node];
  for (const auto& [name, value] : nccl_interface_settings(current_environment(), node.interface,
                                                           node.address, node.other_interfaces)) {
    setenv(name.c_str(), value.c_str(), 0);
  }
}

NcclCommunicator::NcclCommunicator(const CommContext& context, std::shared_ptr<const Device> device,
                                   nccl::Library library)
    : context_(context),
      device_(std::move(device)),
      library_(std::move(library)),
      shutdown_(context, device_, library_, in_a_graph_) {}

void NcclCommunicator::begin(const Signature& first_call) {
  const World& world = context_.world;
  keep_nccl_on_proved_interface(world);
  nccl::UniqueId id{};
  if (world.rank == 0) check(library_.get_unique_id(&id));
  context_.gather(first_call, {id.begin(), id.end()}).front().copy(id.data(), id.size());

  nccl::Config config;
  nccl::Comm comm = nullptr;
  const nccl::Result result = library_.init(&comm, world.size(), id, world.rank, &config);
  comm_ = comm;
  check(result);
}

void NcclCommunicator::begin_as_part_of(NcclCommunicator& whole) {
  // No two parts of one split have the same first rank.
  comm_ = whole.split(context_.world.job_rank(0), context_.world.rank);
}

nccl::Comm NcclCommunicator::split(int color, int key) {
  // A thread of NCCL's fills this in. After a failure it may still do so, and it is never freed.
  auto* const part = new nccl::Comm(nullptr);
  use([&](nccl::Comm comm) { return library_.split(comm, color, key, part, nullptr); });
  const std::atomic_ref made(*part);
  context_.poll_until([&] { return has_settled() && (color == nccl::no_color || made.load()); });
  await_settled();
  return *std::unique_ptr<nccl::Comm>(part);
}

void NcclCommunicator::await_settled() {
  context_.poll_until([this] { return has_settled(); });
  // Some versions tidy this thread's state only at the communicator's next call. Until then a call
  // on another communicator, such as PyTorch's, fails or crashes.
  use([this, ranks = 0](nccl::Comm comm) mutable { return library_.count_ranks(comm, &ranks); });
}

void NcclCommunicator::enqueue(std::span<const Call> calls, cuda::Stream stream) {
  std::vector<Call> placed;
  for (const Call& call : calls) placed.push_back(place(call, stream));
  use([&](nccl::Comm comm) {
    nccl::Result result = library_.start_group();
    if (!is_fine(result)) return result;
    for (const Call& call : placed) {
      if (is_fine(result) && !call.is_empty()) result = submit(call, stream, comm);
    }
    const nccl::Result at_the_end = library_.end_group();
    return is_fine(result) ? at_the_end : result;
  });
  await_settled();
  for (size_t i = 0; i < calls.size(); ++i)
    device_->copy(calls[i].out, placed[i].out, calls[i].bytes(), stream);
}

// Queues what needs no other rank, and gives the call that NCCL is to make.
Call NcclCommunicator::place(const Call& call, cuda::Stream stream) const {
  const Kind kind = call.signature.kind;
  const int rank = context_.world.rank;
  Call placed = call;
  if (is_alltoall(kind)) {
    const Span own = call.in_block(rank);
    device_->copy(call.out + call.out_block(rank).begin, call.in + own.begin, own.size(), stream);
  } else if (has_blocks(kind) && call.in == call.out) {
    // NCCL works in place only on the rank's own block, whereas we also allow the first.
    char* own_block = call.out + rank * call.bytes();
    if (kind == Kind::allgather) {
      device_->copy(own_block, call.in, call.bytes(), stream);
      placed.in = own_block;
    } else {
      placed.out = own_block;
    }
  }
  return placed;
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
    case Kind::reduce:
      return library_.reduce(call.in, call.out, count, type, op, signature.root, comm, stream);
    case Kind::allreduce:
      return library_.allreduce(call.in, call.out, count, type, op, comm, stream);
    default: break;
  }
  nccl::Result result = nccl::success;
  for (int peer = 0; peer < context_.world.size() && is_fine(result); ++peer)
    result = submit_blocks(call, peer, stream, comm);
  return result;
}

// What an allgatherv or an alltoall has to do with one rank.
nccl::Result NcclCommunicator::submit_blocks(const Call& call, int peer, cuda::Stream stream,
                                             nccl::Comm comm) const {
  const int type = nccl::types[call.signature.dtype];
  const bool is_own = peer == context_.world.rank;
  char* block = call.out + call.out_block(peer).begin;
  const size_t expected = call.elements_in(call.out_block(peer).size());
  if (call.signature.kind == Kind::allgatherv) {
    if (expected == 0) return nccl::success;
    return library_.broadcast(is_own ? call.in : block, block, expected, type, peer, comm, stream);
  }
  if (is_own) return nccl::success;
  const Span sent = call.in_block(peer);
  nccl::Result result = nccl::success;
  if (sent.size() > 0) {
    result = library_.send(call.in + sent.begin, call.elements_in(sent.size()), type, peer, comm,
                           stream);
  }
  if (expected == 0 || !is_fine(result)) return result;
  return library_.receive(block, expected, type, peer, comm, stream);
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
  if (is_fine(result)) return;
  const char* last_error = library_.get_last_error(nullptr);
  const std::string detail(trim(last_error != nullptr ? last_error : ""));
  const std::string reason = fmt::format("NCCL failed: {}{}{}", library_.get_error_string(result),
                                         detail.empty() ? "" : ": ", detail);
  // If it is only the echo of a peer's death, that explains more.
  const World& world = context_.world;
  const std::optional<int> peer = context_.transport->departed_neighbour();
  if (!peer) world.rendezvous->check_for_abort(time_to_hear_of_a_death);
  if (!peer) fail(Cause::nccl, "{}", reason);
  throw Fault(AbortCause::peer_left, world.job_rank(*peer),
              fmt::format("{} left, and for {} {}", world.name_of(*peer), world.name_of(world.rank),
                          reason))
      .in(world);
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
