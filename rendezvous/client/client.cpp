#include "rendezvous/client/client.hpp"

#include "common/error.hpp"
#include "rendezvous/client/deadline.hpp"
#include "rendezvous/client/interruption.hpp"
#include "rendezvous/protocol/debugger_messages.hpp"

namespace xrun {

RendezvousClient::RendezvousClient(Fd connection, int rank, int attempt)
    : channel_(std::move(connection)) {
  Deadline::pause_all(false);  // an earlier connection may have closed during a pause
  welcome_ = decode<Welcome>(ask(encode(Join{protocol_version, rank, attempt})));
}

void RendezvousClient::put(const std::string& key, const std::string& value) {
  send(encode(Put{key, value}));
}

void RendezvousClient::fence() { decode<FenceDone>(ask(encode(Fence{}))); }

std::optional<std::string> RendezvousClient::get(const std::string& key) {
  return decode<Value>(ask(encode(Get{key}))).value;
}

void RendezvousClient::announce_ready() { send(encode(Ready{})); }

void RendezvousClient::open_store() { send(encode(HandleUpdate{})); }

std::optional<StoreReply> RendezvousClient::ask_store(const StoreRequest& request) {
  if (std::exchange(last_store_request_, request.sequence) != request.sequence) {
    send(encode(request));
  }
  return await_store(request.sequence, 1s);
}

bool RendezvousClient::await_wake_up(Duration timeout) {
  return await_store(StoreReply::wake_up, timeout).has_value();
}

// Replies to calls that were given up are dropped.
std::optional<StoreReply> RendezvousClient::await_store(uint64_t sequence, Duration timeout) {
  const std::lock_guard lock(receiving_);
  return wait_interruptibly(timeout, [&](Duration slice) -> std::optional<StoreReply> {
    while (const std::optional<Frame> frame = receive(slice)) {
      if (auto reply = decode<StoreReply>(*frame); reply.sequence == sequence) return reply;
    }
    return std::nullopt;
  });
}

void RendezvousClient::report_abort(const Aborted& error, int culprit) {
  send(encode(Abort{welcome_.scope, error.cause(), culprit, error.what(), std::nullopt,
                    error.origin(), error.group}));
}

void RendezvousClient::announce_standstill() { send(encode(CallAlarm{})); }

void RendezvousClient::send_notice(const Notice& notice) { send(encode(notice)); }

void RendezvousClient::await_abort(Duration timeout) {
  const std::lock_guard lock(receiving_);
  wait_interruptibly(timeout, [this](Duration slice) {
    while (receive(slice)) continue;  // replies to calls that were given up
    return false;
  });
}

void RendezvousClient::send(const Frame& frame) {
  const std::lock_guard lock(sending_);
  channel_.send(frame);
}

Frame RendezvousClient::ask(Frame request) {
  const std::lock_guard lock(receiving_);
  request.request = ++last_request_;
  send(request);
  std::optional<Frame> reply;
  while (!reply || reply->type == StoreReply::type) {
    reply = receive(interruption_slice);
    if (!reply) check_for_interruption();
  }
  if (reply->request != request.request) reject_unexpected(*reply);
  if (reply->type == Refusal::type)
    fail(Cause::wrong_program, "{}", decode<Refusal>(*reply).reason);
  return std::move(*reply);
}

std::optional<Frame> RendezvousClient::receive(Duration timeout) {
  if (aborted_) throw Aborted(*aborted_);
  std::optional<Frame> frame = channel_.receive(timeout);
  for (; frame && frame->type == DeadlinePause::type; frame = channel_.receive(timeout))
    Deadline::pause_all(decode<DeadlinePause>(*frame).is_paused);
  if (!frame && !channel_.is_open())
    throw Aborted(AbortCause::system, "the connection to xrun-agent closed");
  if (!frame || frame->type != Abort::type) return frame;
  const auto abort = decode<Abort>(*frame);
  throw Aborted(aborted_.emplace(abort.cause, abort.reason, abort.origin));
}

}  // namespace xrun
