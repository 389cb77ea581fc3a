#include "worker_lib/api/communicator.hpp"

#include <numeric>

#include "worker_lib/collectives/tuning.hpp"
#include "worker_lib/core/arguments.hpp"
#include "worker_lib/core/digest.hpp"

namespace xrun::worker {

Communicator::Communicator(const Environment& environment, std::optional<Duration> stall_timeout)
    : job_(std::make_shared<Job>(environment, stall_timeout)), world_(job_->world) {
  try {
    if (world_.size() > 1) {
      transport_ = connect_ranks({world_, job_->stall_timeout, journal_}, *job_->switchboard,
                                 segment_override_in(environment), HostRoute::needs);
    }
  } catch (const std::exception&) {
    throw Aborted(job_->first_error.take_current());
  }
  add_routes();
  if (world_.rendezvous) world_.rendezvous->announce_ready();
}

Communicator::Communicator(std::shared_ptr<Job> job, World part)
    : job_(std::move(job)), world_(std::move(part)) {
  if (world_.size() > 1) {
    transport_ = connect_when_needed({world_, job_->stall_timeout, journal_}, *job_->switchboard,
                                     HostRoute::needs);
  }
  add_routes();
}

void Communicator::add_routes() {
  if (transport_) {
    host_.emplace(*transport_);
    messenger_.emplace(world_, job_->first_error, *job_->switchboard, job_->stall_timeout,
                       unread_journal_);
  }
  gpu_.emplace(CommContext{world_, job_->first_error, transport_.get(), host_ ? &*host_ : nullptr,
                           job_->stall_timeout});
}

template <typename Body>
void Communicator::attempt(const Body& body) {
  job_->attempt([&] {
    job_->first_error.throw_if_happened();
    body();
  });
}

// For a call that no group can hold, and that comes after the asynchronous ones.
template <typename Body>
void Communicator::attempt_in_turn(const char* what, const Body& body) {
  refuse_in_group(what);
  attempt([&] {
    queue_.await_all();
    job_->first_error.throw_if_happened();
    body();
  });
}

void Communicator::refuse_in_group(const char* what) const {
  if (!open_groups_.empty())
    refuse("{} cannot be part of a group; call xrun_group_end first", what);
}

std::shared_ptr<Communicator> Communicator::split(int color, int key) {
  if (color < 0 && color != XRUN_NO_COLOR)
    refuse("the color is {}, but must be 0 or more, or XRUN_NO_COLOR", color);
  struct Choice {
    int32_t color;
    int32_t key;
  };
  std::vector<Choice> all(world_.size(), {color, key});
  std::shared_ptr<Communicator> part;
  attempt_in_turn("a split", [&] {
    const Call gather = make_call({Kind::allgather, all.data(), all.data(), sizeof(Choice)},
                                  world_.rank, world_.size());
    run_on_host({.sequence = ++calls_, .kind = Kind::split}, {&gather, 1});
    if (color == XRUN_NO_COLOR) return;
    std::vector<int> ranks(world_.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    std::erase_if(ranks, [&](int rank) { return all[rank].color != color; });
    std::ranges::stable_sort(ranks, {}, [&](int rank) { return all[rank].key; });
    const uint64_t id = Digest().add(world_.id).add(calls_).add(color).value();
    part = std::make_shared<Communicator>(job_, job_->world.part(world_.job_ranks_of(ranks), id));
  });
  return part;
}

std::shared_ptr<Communicator> Communicator::subset(std::span<const int> ranks) {
  std::vector<bool> is_member(world_.size());
  Digest digest = Digest().add(world_.id).add(0);  // no split is call 0
  for (const int rank : ranks) {
    require_rank(rank, world_.size());
    if (is_member[rank]) refuse("rank {} is in the list twice", rank);
    is_member[rank] = true;
    digest.add(rank);
  }
  if (!is_member[world_.rank]) refuse("this is rank {}, which is not in the list", world_.rank);
  std::shared_ptr<Communicator> part;
  attempt([&] {
    const uint64_t id = digest.add(++subsets_made_[digest.value()]).value();
    part = std::make_shared<Communicator>(job_, job_->world.part(world_.job_ranks_of(ranks), id));
  });
  return part;
}

void Communicator::run(Call& call, cuda::Stream stream) {
  attempt([&] {
    if (!open_groups_.empty()) return add_to(group_, std::move(call), stream);
    if (is_message(call.signature.kind)) {
      Batch batch;
      add_to(batch, std::move(call), stream);
      return await(launch(std::move(batch), true));
    }
    const Memory memory = gpu_->locate(call);
    if (memory.is_on_gpu()) call.signature.on_gpu = 1;
    queue_.await_all();
    run_collectives({&call, 1}, memory, stream);
  });
}

Request Communicator::start(Call call, cuda::Stream stream) {
  refuse_in_group("an asynchronous call");
  Request request;
  attempt([&] {
    Batch batch;
    add_to(batch, std::move(call), stream);
    request = launch(std::move(batch), false);
  });
  return request;
}

void Communicator::open_group() {
  attempt([this] { open_groups_.push_back(group_.mark()); });
}

Batch::Mark Communicator::leave_group() {
  if (open_groups_.empty()) refuse("no group has been started");
  const Batch::Mark start = open_groups_.back();
  open_groups_.pop_back();
  return start;
}

void Communicator::cancel_group() { group_.go_back_to(leave_group()); }

Request Communicator::close_group(bool waits) {
  if (!waits && open_groups_.size() > 1) refuse_in_group("an asynchronous call");
  leave_group();
  Request request;
  if (!open_groups_.empty()) return request;
  Batch batch = std::exchange(group_, {});
  attempt([&] {
    request = launch(std::move(batch), waits);
    if (waits) await(request);
  });
  return request;
}

void Communicator::add_to(Batch& batch, Call call, cuda::Stream stream) {
  const Memory memory = gpu_->locate(call);
  call.signature.on_gpu = memory.is_on_gpu();
  if (memory.is_on_gpu() && is_message(call.signature.kind)) refuse("not yet on the GPU");
  if (!call.is_empty()) {
    if (batch.has_data && memory.is_on_gpu() != batch.memory.is_on_gpu())
      refuse("a group's buffers must be all in host memory, or all on the GPU");
    if (batch.has_data && memory.is_on_gpu() && stream != batch.stream)
      refuse("a group's calls must all use one stream");
    if (!batch.has_data || memory.kind > batch.memory.kind) {
      batch.memory = memory;
      batch.stream = stream;
    }
    batch.has_data = true;
  }
  (is_message(call.signature.kind) ? batch.messages : batch.collectives).push_back(std::move(call));
}

Request Communicator::launch(Batch batch, bool waits) {
  Request request;
  if (batch.memory.kind == Memory::Kind::pinned && batch.stream != nullptr &&
      !batch.messages.empty()) {
    queue_.await_all();
    gpu_->wait(batch.stream);
  }
  try {
    for (const Call& call : batch.messages) request.messages.push_back(messenger_->post(call));
    const bool has_collectives = !batch.collectives.empty();
    if (!batch.messages.empty() && (!waits || has_collectives))
      messenger_->continue_in_background();
    if (has_collectives && waits) {
      queue_.await_all();
      run_collectives(batch.collectives, batch.memory, batch.stream);
    } else if (has_collectives) {
      request.task = queue_.add([this, batch = std::move(batch)]() mutable {
        try {
          run_collectives(batch.collectives, batch.memory, batch.stream);
        } catch (const std::exception&) {
          throw Aborted(job_->first_error.take_current());
        }
      });
    }
  } catch (const std::exception&) {
    if (!request.messages.empty()) messenger_->close();  // it has the caller's buffers
    throw;
  }
  return request;
}

void Communicator::run_collectives(std::span<Call> calls, const Memory& memory,
                                   cuda::Stream stream) {
  job_->first_error.throw_if_happened();
  Signature signature = calls.size() == 1 ? calls[0].signature : signature_of_group(calls);
  signature.sequence = calls_ + 1;
  if (memory.is_on_gpu()) {
    if (signature.kind > Kind::gpu_start) refuse("not yet on the GPU");
    calls[0].signature = signature;
    gpu_->run(calls[0], memory, stream);
  } else {
    // A copy to or from pinned memory may still be queued there.
    if (memory.kind == Memory::Kind::pinned && stream != nullptr) gpu_->wait(stream);
    run_on_host(signature, calls);
  }
  ++calls_;
}

void Communicator::run_on_host(const Signature& signature, std::span<const Call> calls) {
  if (GpuCollectives* started = gpu_->collectives()) started->await_checks();
  if (host_)
    return calls.size() == 1 ? host_->run(signature, calls[0]) : host_->run_group(signature, calls);
  for (const Call& call : calls) copy_bytes(call.out, call.in, call.out_block(0).size());
}

void Communicator::await(const Request& request) {
  try {
    job_->attempt([&] {
      for (const std::shared_ptr<Message>& message : request.messages) {
        if (!messenger_->await(*message)) job_->first_error.throw_if_happened();
      }
      if (request.task) queue_.await(*request.task);
      if (request.task && request.task->has_failed) job_->first_error.throw_if_happened();
    });
  } catch (const std::exception&) {
    // The task ends soon, now that the job has failed.
    const Uninterrupted until_it_has;
    if (request.task) queue_.await(*request.task);
    throw;
  }
}

bool Communicator::test(const Request& request) {
  bool is_done = !request.task || request.task->is_done;
  try {
    for (const std::shared_ptr<Message>& message : request.messages)
      is_done = messenger_->test(*message) && is_done;
  } catch (const std::exception&) {
    job_->first_error.take_current();  // which await() then gives
  }
  return is_done;
}

void Communicator::wait(cuda::Stream stream) {
  attempt_in_turn("xrun_wait", [&] {
    gpu_->wait(stream);
    job_->first_error.throw_if_happened();
  });
}

void Communicator::start_gpu() {
  attempt_in_turn("xrun_gpu_start", [&] {
    gpu_->start({.sequence = calls_ + 1, .kind = Kind::gpu_start});
    ++calls_;
  });
}

GpuCollectives& Communicator::gpu() {
  attempt([this] { queue_.await_all(); });
  if (gpu_->collectives() == nullptr) refuse("the GPU route has not started; call xrun_gpu_start");
  return *gpu_->collectives();
}

void Communicator::finish() {
  const auto cancel_receives = [](Messenger* messenger) { messenger->close(); };
  const std::unique_ptr<Messenger, decltype(cancel_receives)> at_the_end(messenger_ ? &*messenger_
                                                                                    : nullptr);
  if (job_->failure_thrown) return;
  job_->attempt([&] {
    if (!queue_.await_all()) job_->first_error.throw_if_happened();
    if (messenger_) messenger_->flush();
    if (gpu_->collectives() == nullptr) return;
    job_->first_error.throw_if_happened();
    gpu_->finish();
  });
  if (job_->switchboard && job_.use_count() > 1)
    job_->attempt([this] { job_->switchboard->retire(world_); });
  if (!group_.collectives.empty() || !group_.messages.empty())
    throw Aborted(AbortCause::requested, "a group was still open, so its calls were not made");
}

void Communicator::abort(const std::string& reason) {
  job_->first_error.abort(fmt::format("{} aborted: {}", world_.name_of(world_.rank), reason));
}

}  // namespace xrun::worker
