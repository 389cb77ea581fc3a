#include "worker_lib/gpu/gpu_messenger.hpp"

#include "worker_lib/core/quiet_thread.hpp"

namespace xrun::worker {
namespace {

// The same way between the same ranks, with the same tag.
bool are_alike(const Signature& one, const Signature& other) {
  return one.kind == other.kind && one.root == other.root && one.sequence == other.sequence;
}

}  // namespace

GpuMessenger::GpuMessenger(const CommContext& context, Messenger& messenger,
                           Switchboard& switchboard, std::shared_ptr<const Device> device,
                           const GpuSettings& settings)
    : context_(context),
      messenger_(messenger),
      switchboard_(switchboard),
      device_(std::move(device)),
      settings_(settings) {
  keep_nccl_on_proved_interface(context_.world);
  const Device::Scope scope(*device_);
  stream_ = make_stream(device_->driver());
  thread_ = start_quiet_thread([this] { work_in_background(); });
}

GpuMessenger::~GpuMessenger() {
  close();
  thread_.join();
  for (const auto& message : open_) message->event_.reset();  // a request may outlive the context
}

std::shared_ptr<GpuMessage> GpuMessenger::post(const Call& call, cuda::Stream stream) {
  const auto message = std::make_shared<GpuMessage>(call);
  const Device::Scope scope(*device_);
  message->event_.emplace(device_->driver()).record(stream);
  if (message->is_small()) message->host_copy_.resize(call.bytes());
  const std::lock_guard lock(mutex_);
  open_.push_back(message);
  if (!message->is_send()) message->note_ = post_note(*message, false);
  has_work_.notify_one();
  return message;
}

std::shared_ptr<Message> GpuMessenger::post_note(GpuMessage& message, bool is_go_ahead) {
  Call note{.signature = message.call_.signature,
            .element_bytes = message.is_small() ? message.call_.element_bytes : 0};
  note.in = note.out = message.host_copy_.data();
  if (is_go_ahead) {
    note.signature.kind = message.is_send() ? Kind::receive : Kind::send;
    note.signature.sequence |= Signature::go_ahead;
  }
  std::shared_ptr<Message> posted = messenger_.post(note);
  messenger_.continue_in_background();
  return posted;
}

// With the lock. Says whether anything has moved.
bool GpuMessenger::advance() {
  context_.first_error.throw_if_happened();
  if (is_closed_ || open_.empty()) return false;
  const Device::Scope scope(*device_);
  const HarmlessToCaptures harmless(device_->driver());
  bool has_moved = false;
  for (const auto& message : open_) {
    while (step(*message)) has_moved = true;
  }
  open_.remove_if([](const auto& message) { return message->is_done(); });
  return has_moved;
}

bool GpuMessenger::step(GpuMessage& message) {
  if (message.is_done() || (message.note_ && !message.note_->is_done)) return false;
  if (message.carrier_.joinable() ? !message.is_carried_ : !message.event_->has_passed())
    return false;
  context_.first_error.throw_if_happened();  // that also ends a carrier, and a stream's work
  if (message.stage_ != Stage::finishing)
    return message.is_send() ? step_send(message) : step_receive(message);
  if (message.carrier_.joinable()) message.carrier_.join();
  message.event_.reset();
  message.stage_ = Stage::done;
  return true;
}

bool GpuMessenger::step_send(GpuMessage& send) {
  if (send.stage_ == Stage::preparing) {
    if (send.is_small()) copy(send, send.host_copy_.data(), send.call_.in);
    send.stage_ = Stage::ready;
  } else if (send.stage_ == Stage::ready) {
    if (is_behind_its_like(send)) return false;
    send.note_ = post_note(send, false);
    if (!send.is_small()) send.note_ = post_note(send, true);
    send.stage_ = send.is_small() ? Stage::finishing : Stage::cleared;
  } else {
    if (is_route_busy(send)) return false;
    carry(send);
  }
  return true;
}

// A sender gets no second go-ahead before it has acted on the first, so both keep one order.
bool GpuMessenger::step_receive(GpuMessage& receive) {
  if (receive.is_small()) {
    copy(receive, receive.call_.out, receive.host_copy_.data());
    receive.stage_ = Stage::finishing;
    return true;
  }
  if (is_behind_its_like(receive) || is_route_busy(receive)) return false;
  receive.note_ = post_note(receive, true);
  carry(receive);
  return true;
}

// Whether an older message like this one has yet to post its note or its go-ahead.
bool GpuMessenger::is_behind_its_like(const GpuMessage& message) const {
  for (const auto& older : open_) {
    if (older.get() == &message) break;
    if (older->stage_ <= Stage::ready && are_alike(older->call_.signature, message.call_.signature))
      return true;
  }
  return false;
}

bool GpuMessenger::is_route_busy(const GpuMessage& message) const {
  return std::ranges::any_of(open_, [&](const auto& other) {
    return other->carrier_.joinable() && other->is_send() == message.is_send() &&
           other->peer() == message.peer();
  });
}

void GpuMessenger::copy(GpuMessage& message, void* to, const void* from) {
  device_->copy(to, from, message.call_.bytes(), stream_.get());
  message.event_->record(stream_.get());
}

// On a thread of its own, since a route waits for its other rank as it starts and connects.
void GpuMessenger::carry(GpuMessage& message) {
  const int rank = context_.world.rank;
  const int sender = message.is_send() ? rank : message.peer();
  const int receiver = message.is_send() ? message.peer() : rank;
  PairRoute& route = routes_
                         .try_emplace({sender, receiver}, context_, switchboard_, sender, receiver,
                                      device_, settings_)
                         .first->second;
  message.stage_ = Stage::finishing;
  message.carrier_ = start_quiet_thread([this, &route, &message] {
    try {
      route.carry(message.call_);
    } catch (const std::exception&) {
      context_.first_error.take_current();
      route.abandon();
    }
    message.is_carried_ = true;
  });
}

void GpuMessenger::work_in_background() {
  try {
    for (std::unique_lock lock(mutex_); !is_closed_;) {
      has_work_.wait(lock, [this] { return is_closed_ || !open_.empty(); });
      lock.unlock();
      context_.poll_until([this] {
        const std::lock_guard polling(mutex_);
        return advance() || is_closed_ || open_.empty();
      });
      lock.lock();
    }
  } catch (const std::exception&) {
    context_.first_error.take_current();
  }
}

void GpuMessenger::await_earlier_sends(const Signature& send) {
  if (send.kind != Kind::send) return;
  const auto is_in_the_way = [&](const auto& message) {
    return message->stage_ <= Stage::ready && are_alike(message->call_.signature, send);
  };
  const auto has_a_free_way = [&] {
    const std::lock_guard lock(mutex_);
    return std::ranges::none_of(open_, is_in_the_way);
  };
  context_.await_earlier_work(has_a_free_way, send);
}

// The Messenger keeps the deadline for the other rank, and a route its own.
bool GpuMessenger::await(const GpuMessage& message) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!message.is_done()) advance();
    if (message.is_done() || is_closed_) return message.is_done();
    const Stage stage = message.stage_;
    const std::shared_ptr<Message> note = message.note_;
    const bool waits_for_route =
        message.carrier_.joinable() || (!message.is_small() && is_route_busy(message));
    lock.unlock();
    const auto has_moved = [&] {
      const std::lock_guard polling(mutex_);
      return advance() || is_closed_ || message.stage_ != stage ||
             (waits_for_route && !is_route_busy(message));
    };
    if (note && !note->is_done) {
      if (!messenger_.await(*note)) return false;
    } else if (waits_for_route) {
      context_.poll_until(has_moved);
    } else {
      context_.await_earlier_work(has_moved, message.call_.signature);
    }
  }
}

bool GpuMessenger::test(const GpuMessage& message) {
  std::unique_lock lock(mutex_);
  if (!message.is_done()) advance();
  if (message.is_done() || is_closed_) return true;
  const std::shared_ptr<Message> note = message.note_;
  lock.unlock();
  if (note) messenger_.test(*note);  // which sees a departure
  return false;
}

void GpuMessenger::flush() {
  std::unique_lock lock(mutex_);
  const Messages all = open_;
  lock.unlock();
  for (const auto& message : all) {
    if (message->is_send()) await(*message);
  }
}

// What a route has begun, it finishes. After a failure that is soon.
void GpuMessenger::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  has_work_.notify_all();
  for (const auto& message : open_) {
    if (message->carrier_.joinable()) message->carrier_.join();
  }
  messenger_.close();
  await_copies();
}

// They use the callers' buffers. Nothing is ahead of them on the stream, so they are soon done.
void GpuMessenger::await_copies() const try {
  if (open_.empty()) return;
  const Device::Scope scope(*device_);
  const HarmlessToCaptures harmless(device_->driver());
  Event end(device_->driver());
  end.record(stream_.get());
  for (const auto limit = Clock::now() + 1s; !end.has_passed() && Clock::now() < limit;)
    std::this_thread::yield();
} catch (const std::exception&) {
  // The context is broken, and copies nothing.
}

void GpuMessenger::finish() {
  close();
  for (auto& [ranks, route] : routes_) {
    context_.first_error.throw_if_happened();
    route.finish();
  }
}

}  // namespace xrun::worker
