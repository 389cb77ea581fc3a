#include "worker_lib/api/communicator.hpp"

#include "worker_lib/collectives/tuning.hpp"
#include "worker_lib/core/arguments.hpp"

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
                       journal_);
  }
  gpu_.emplace(CommContext{world_, job_->first_error, transport_.get(), host_ ? &*host_ : nullptr,
                           job_->stall_timeout});
}

void Communicator::refuse_in_group(const char* what) const {
  if (!open_groups_.empty())
    refuse("{} cannot be part of a group; call xrun_group_end first", what);
}

void Communicator::run(Call& call, cuda::Stream stream) {
  attempt([&] {
    if (!open_groups_.empty()) return add_to(group_, std::move(call), stream);
    if (is_message(call.signature.kind)) {
      Batch batch;
      add_to(batch, std::move(call), stream);
      return await(launch(std::move(batch), true));
    }
    const Memory memory = gpu_->locate(call, stream);
    if (memory.is_on_gpu()) {
      call.signature.on_gpu = 1;
      launch_on_gpu({&call, 1}, stream, gpu_->admit(memory, stream, false), true);
      return;
    }
    const auto mark = gpu_->mark_if_pinned(memory, stream);
    const Signature signature = number({&call, 1});
    queue_.await_all();
    if (mark) gpu_->await(*mark, signature);
    run_on_host(signature, {&call, 1});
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
  const Memory memory = gpu_->locate(call, stream);
  batch.add(std::move(call), memory, stream);
}

Request Communicator::launch(Batch batch, bool waits) {
  // Whatever is refused, is refused here.
  const bool is_on_gpu = batch.memory.is_on_gpu();
  const bool capturing =
      is_on_gpu && gpu_->admit(batch.memory, batch.stream, !batch.messages.empty());
  const auto mark = gpu_->mark_if_pinned(batch.memory, batch.stream);

  Request request;
  const bool has_collectives = !batch.collectives.empty();
  try {
    if (!batch.messages.empty()) {
      if (mark) gpu_->await(*mark, batch.messages.front().signature);
      post_messages(batch, request);
      if (!waits || has_collectives) messenger_->continue_in_background();
    }
    if (!has_collectives) return request;
    if (std::ranges::any_of(batch.collectives,
                            [](const Call& call) { return call.signature.on_gpu; })) {
      request.task = launch_on_gpu(batch.collectives, batch.stream, capturing, waits);
      return request;
    }
    const Signature signature = number(batch.collectives);
    auto work = [this, mark, signature, calls = std::move(batch.collectives)] {
      if (mark) gpu_->await(*mark, signature);
      run_on_host(signature, calls);
    };
    if (waits) {
      queue_.await_all();
      work();
    } else {
      request.task = in_background(std::move(work));
    }
  } catch (const std::exception&) {
    if (!batch.messages.empty()) close_messengers();  // they have the caller's buffers
    throw;
  }
  return request;
}

void Communicator::post_messages(const Batch& batch, Request& request) {
  for (const Call& call : batch.messages) {
    if (!call.signature.on_gpu) {
      if (gpu_messenger_) gpu_messenger_->await_earlier_sends(call.signature);
      request.messages.push_back(messenger_->post(call));
      continue;
    }
    if (!gpu_messenger_) {
      gpu_messenger_.emplace(gpu_->context(), *messenger_, *job_->switchboard, gpu_->device(),
                             gpu_->settings());
    }
    request.gpu_messages.push_back(gpu_messenger_->post(call, batch.stream));
  }
}

void Communicator::close_messengers() {
  if (gpu_messenger_) gpu_messenger_->close();
  if (messenger_) messenger_->close();
}

Signature Communicator::number(std::span<const Call> calls) {
  Signature signature = calls.size() == 1 ? calls[0].signature : signature_of_group(calls);
  signature.sequence = ++calls_;
  return signature;
}

std::shared_ptr<CallQueue::Task> Communicator::in_background(std::function<void()> work) {
  return queue_.add([this, work = std::move(work)] {
    try {
      job_->first_error.throw_if_happened();
      work();
    } catch (const std::exception&) {
      throw Aborted(job_->first_error.take_current());
    }
  });
}

void Communicator::run_on_host(const Signature& signature, std::span<const Call> calls) {
  job_->first_error.throw_if_happened();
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
      for (const std::shared_ptr<GpuMessage>& message : request.gpu_messages) {
        if (!gpu_messenger_->await(*message)) job_->first_error.throw_if_happened();
      }
      if (request.task) queue_.await(*request.task);
      if (request.task && request.task->has_failed) job_->first_error.throw_if_happened();
    });
  } catch (const std::exception&) {
    // The task ends soon, now that the job has failed.
    const Uninterrupted until_it_has;
    if (request.task) queue_.await(*request.task);
    if (!request.gpu_messages.empty()) close_messengers();
    throw;
  }
}

bool Communicator::test(const Request& request) {
  bool is_done = !request.task || request.task->is_done;
  try {
    for (const std::shared_ptr<Message>& message : request.messages)
      is_done = messenger_->test(*message) && is_done;
    for (const std::shared_ptr<GpuMessage>& message : request.gpu_messages)
      is_done = gpu_messenger_->test(*message) && is_done;
  } catch (const std::exception&) {
    job_->first_error.take_current();  // which await() then gives
  }
  return is_done;
}

void Communicator::end_requests() {
  close_messengers();
  try {
    job_->first_error.throw_if_happened();
    throw Aborted(AbortCause::requested, "the communicator was finalized before the call was done");
  } catch (const Aborted&) {
    end_.set_exception(std::current_exception());
  }
}

void Communicator::finish() {
  const auto cancel_receives = [](Communicator* self) { self->end_requests(); };
  const std::unique_ptr<Communicator, decltype(cancel_receives)> at_the_end(this);
  if (job_->failure_thrown) return;
  job_->attempt([&] {
    if (!queue_.await_all()) job_->first_error.throw_if_happened();
    if (gpu_messenger_) gpu_messenger_->flush();
    if (messenger_) messenger_->flush();
    if (gpu_messenger_) gpu_messenger_->finish();
    if (messenger_) messenger_->finish();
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
