#include "worker_lib/gpu/pair_route.hpp"

#include "worker_lib/core/arguments.hpp"
#include "worker_lib/core/digest.hpp"

namespace xrun::worker {
namespace {

// Its rank 0 sends.
World world_of_pair(const World& parent, int sender, int receiver) {
  const uint64_t id = Digest().add(parent.id).add(UINT64_MAX).add(sender).add(receiver).value();
  World pair = parent.of_job().part(parent.job_ranks_of(std::array{sender, receiver}), id);
  pair.own_stall_timeout = parent.own_stall_timeout;
  return pair;
}

}  // namespace

PairRoute::PairRoute(const CommContext& parent, Switchboard& switchboard, int sender, int receiver,
                     std::shared_ptr<const Device> device, const GpuSettings& settings)
    : world_(world_of_pair(parent.world, sender, receiver)),
      transport_(connect_when_needed({world_, parent.stall_timeout, unread_journal_}, switchboard,
                                     HostRoute::needs)),
      host_(*transport_),
      device_(std::move(device)),
      collectives_(
          std::in_place,
          CommContext{world_, parent.first_error, transport_.get(), &host_, parent.stall_timeout},
          device_, settings, Traffic::messages) {}

void PairRoute::carry(const Call& message) {
  const Device::Scope scope(*device_);
  const HarmlessToCaptures harmless(device_->driver());
  Signature signature = message.signature;
  signature.kind = Kind::send;
  signature.root = 1;
  if (!stream_) {
    stream_ = make_stream(device_->driver());
    collectives_->start(signature);
  }
  const bool sends = world_.rank == 0;
  const size_t in_counts[] = {0, sends ? signature.count : 0};
  const size_t out_counts[] = {sends ? 0 : signature.count, 0};
  const Call exchange = make_call({.kind = Kind::alltoallv,
                                   .in = message.in,
                                   .out = message.out,
                                   .dtype = signature.dtype,
                                   .in_counts = in_counts,
                                   .out_counts = out_counts},
                                  world_.rank, world_.size());
  collectives_->run(signature, {&exchange, 1}, stream_.get(), false);
  collectives_->wait(stream_.get());
}

void PairRoute::finish() {
  if (device_->driver().is_gone()) return;
  const Device::Scope scope(*device_);
  collectives_->finish();
}

}  // namespace xrun::worker
