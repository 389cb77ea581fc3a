#include "worker_lib/messages/message_queues.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>

namespace xrun::worker {
namespace {

bool listens_to(const Message& receive, int source) {
  return receive.peer() == source || receive.peer() == Signature::any_rank;
}

bool matches(const Message& receive, int source, const Signature& sent) {
  return listens_to(receive, source) && receive.call.signature.sequence == sent.sequence;
}

size_t bytes_of(const Signature& sent) {
  if (!travels_with_signature(sent)) return 0;
  return sent.count * size_of(static_cast<xrun_dtype>(sent.dtype));
}

}  // namespace

void MessageQueues::post(const std::shared_ptr<Message>& message) {
  if (message->is_send()) {
    Outgoing& line = outgoing_.at(message->peer());
    ++line.posted;
    return line.queue.push_back(message);
  }
  const auto early = std::ranges::find_if(early_, [&](const EarlyMessage& each) {
    return matches(*message, each.source, each.signature);
  });
  if (early == early_.end()) return unmatched_receives_.push_back(message);
  accept(*message, early->source, early->signature);
  copy_bytes(message->call.out, early->data.get(), message->call.bytes());
  message->is_done = true;
  early_.erase(early);
}

void MessageQueues::answer_callers() {
  for (auto& [peer, socket] : switchboard_.answer_all(world_, Switchboard::Purpose::messages))
    incoming_[peer].socket = std::move(socket);
}

bool MessageQueues::advance() {
  if (awaits_a_caller()) answer_callers();
  bool has_moved = false;
  for (auto& [peer, line] : outgoing_) has_moved |= !line.queue.empty() && send_some(peer, line);
  for (auto& [peer, line] : incoming_) has_moved |= is_read(peer, line) && receive_some(peer, line);
  return has_moved;
}

bool MessageQueues::send_some(int peer, Outgoing& line) {
  const Call& call = line.queue.front()->call;
  if (line.flow.done()) {
    line.flow = {peer,
                 line.socket->get(),
                 call.signature,
                 sizeof(Signature),
                 const_cast<char*>(call.in),
                 call.bytes()};
  }
  const Flow::Progress progress = line.flow.send_some(world_);
  if (progress == Flow::Progress::peer_closed)
    throw left_while_awaited(world_, peer, call.signature);
  if (progress == Flow::Progress::some) ++line.writes;
  if (line.flow.done()) {
    line.queue.front()->is_done = true;
    line.queue.pop_front();
  }
  return progress == Flow::Progress::some;
}

bool MessageQueues::receive_some(int peer, Incoming& line) {
  if (line.flow.done()) line.flow = {peer, line.socket->get(), {}, sizeof(Signature)};
  const bool has_signature = line.flow.signature_left == 0;
  const Flow::Progress progress = line.flow.receive_some(world_);
  if (progress == Flow::Progress::none) return false;
  if (progress == Flow::Progress::peer_closed) {
    if (line.receive) throw left_while_awaited(world_, peer, line.receive->call.signature);
    line.has_ended = true;
    return true;
  }
  if (line.receive) ++line.receive->reads;
  if (!has_signature && line.flow.signature_left == 0) begin_data(peer, line);
  if (line.flow.done()) end_data(peer, line);
  return true;
}

void MessageQueues::begin_data(int peer, Incoming& line) {
  line.flow.data_left = bytes_of(line.flow.signature);
  line.receive = take_receive(peer, line.flow.signature);
  if (!line.receive) line.early_data.reset(new char[line.flow.data_left]);
  line.flow.data = line.receive ? line.receive->call.out : line.early_data.get();
}

void MessageQueues::end_data(int peer, Incoming& line) {
  const Signature& sent = line.flow.signature;
  ++line.arrived;
  if (!line.receive) {
    // Its receive may have been posted meanwhile.
    line.receive = take_receive(peer, sent);
    if (!line.receive) return early_.push_back({peer, sent, std::move(line.early_data)});
    copy_bytes(line.receive->call.out, std::exchange(line.early_data, nullptr).get(),
               bytes_of(sent));
  }
  std::exchange(line.receive, nullptr)->is_done = true;
}

std::shared_ptr<Message> MessageQueues::take_receive(int source, const Signature& sent) {
  const auto found = std::ranges::find_if(
      unmatched_receives_, [&](const auto& receive) { return matches(*receive, source, sent); });
  if (found == unmatched_receives_.end()) return nullptr;
  std::shared_ptr<Message> receive = std::move(*found);
  unmatched_receives_.erase(found);
  accept(*receive, source, sent);
  return receive;
}

void MessageQueues::accept(Message& receive, int source, const Signature& sent) const {
  const Signature& wanted = receive.call.signature;
  if (sent.count != wanted.count || sent.dtype != wanted.dtype || sent.on_gpu != wanted.on_gpu) {
    throw Fault(AbortCause::mismatch, world_.job_rank(source),
                fmt::format("ranks disagree on a message{}: {} calls {} but {} calls {}",
                            world_.in_group(), world_.name_of(source), world_.describe(sent),
                            world_.name_of(world_.rank), world_.describe(wanted)));
  }
  if (receive.call.source != nullptr) *receive.call.source = source;
}

// What no receive asks for stays in the kernel, which holds the sender back.
bool MessageQueues::is_read(int peer, const Incoming& line) const {
  const auto listens = [&](const auto& receive) { return listens_to(*receive, peer); };
  return !line.has_ended && (line.receive || std::ranges::any_of(unmatched_receives_, listens));
}

bool MessageQueues::awaits_a_caller() const {
  return std::ssize(incoming_) < world_.size() - 1 &&
         std::ranges::any_of(unmatched_receives_, [this](const auto& receive) {
           return !incoming_.contains(receive->peer());
         });
}

bool MessageQueues::is_idle() const {
  return unmatched_receives_.empty() &&
         std::ranges::all_of(outgoing_, [](const auto& to) { return to.second.queue.empty(); }) &&
         std::ranges::none_of(incoming_, [](const auto& from) { return !!from.second.receive; });
}

std::vector<pollfd> MessageQueues::descriptors() const {
  std::vector<pollfd> all;
  if (awaits_a_caller()) all.push_back({switchboard_.bell(), POLLIN, 0});
  for (const auto& [peer, line] : outgoing_) {
    if (!line.queue.empty()) all.push_back({line.socket->get(), POLLOUT, 0});
  }
  for (const auto& [peer, line] : incoming_) {
    if (is_read(peer, line)) all.push_back({line.socket->get(), POLLIN, 0});
  }
  return all;
}

std::vector<std::shared_ptr<Message>> MessageQueues::unfinished_sends() const {
  std::vector<std::shared_ptr<Message>> sends;
  for (const auto& [peer, line] : outgoing_)
    sends.insert(sends.end(), line.queue.begin(), line.queue.end());
  return sends;
}

std::optional<MessageQueues::Undelivered> MessageQueues::undelivered_send() const {
  for (const auto& [peer, line] : outgoing_) {
    pollfd ended{line.socket->get(), 0, 0};
    int unsent = 0;  // a Unix socket has no such count, and needs none
    if (ioctl(ended.fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0 && poll(&ended, 1, 0) <= 0)
      return Undelivered{line.flow.signature, unsent};
  }
  return std::nullopt;
}

void MessageQueues::discard_incoming() {
  answer_callers();
  std::vector<char> bytes(256 << 10);
  for (const auto& [peer, line] : incoming_) {
    while (read(line.socket->get(), bytes.data(), bytes.size()) > 0) continue;
  }
}

bool MessageQueues::is_hopeless(const Message& receive) {
  if (receive.peer() != Signature::any_rank) return has_left(receive.peer());
  for (int peer = 0; peer < world_.size(); ++peer) {
    if (peer != world_.rank && !has_left(peer)) return false;
  }
  return true;
}

bool MessageQueues::has_left(int peer) {
  if (!incoming_.contains(peer) && !switchboard_.has_left(world_, peer)) return false;
  advance();  // it may have dialled at the last moment
  return !incoming_.contains(peer) || incoming_[peer].has_ended;
}

void MessageQueues::tally(std::vector<CallLog::Line>& lines) const {
  std::map<int, CallLog::Line> by_peer;
  for (const auto& [peer, line] : outgoing_) by_peer[peer].sent = line.posted;
  for (const auto& [peer, line] : incoming_) {
    by_peer[peer].received = line.arrived;
    by_peer[peer].is_read = line.receive != nullptr;
  }
  for (const auto& receive : unmatched_receives_) by_peer[receive->peer()].is_read = true;
  for (auto early = early_.rbegin(); early != early_.rend(); ++early)
    by_peer[early->source].unwanted_tag = static_cast<int>(early->signature.sequence);
  for (auto& [peer, line] : by_peer) {
    line.peer = peer;
    lines.push_back(line);
  }
}

int MessageQueues::socket_for(const Message& message) const {
  if (message.is_send()) return outgoing_.at(message.peer()).socket->get();
  const auto line = incoming_.find(message.peer());
  return line == incoming_.end() ? -1 : line->second.socket->get();
}

}  // namespace xrun::worker
