#pragma once

#include <list>

#include "worker_lib/gpu/pair_route.hpp"
#include "worker_lib/messages/messenger.hpp"

namespace xrun::worker {

// A send or a receive on GPU memory that has been posted.
class GpuMessage {
 public:
  explicit GpuMessage(Call call) : call_(std::move(call)) {}

  bool is_done() const { return stage_ == Stage::done; }

 private:
  friend class GpuMessenger;
  // Each ends when the event has passed, the note has gone or come, and no carrier is at work.
  enum class Stage : uint8_t { preparing, ready, cleared, finishing, done };

  bool is_send() const { return call_.signature.kind == Kind::send; }
  int peer() const { return call_.signature.root; }
  bool is_small() const { return travels_with_signature(call_.signature); }

  Call call_;
  std::atomic<Stage> stage_ = Stage::preparing;
  std::optional<Event> event_;
  std::shared_ptr<Message> note_;
  std::vector<char> host_copy_;  // of a small one
  std::thread carrier_;          // of a large one
  std::atomic<bool> is_carried_ = false;
};

// Sends and receives on GPU memory. NCCL has no tags and finds no mismatch, so each is matched as a
// note through the Messenger. A small one travels in its note. For a large one the receiver answers
// with a go-ahead, and both hand it to their PairRoute. The caller's stream is used only in post(),
// and a message is done when the GPU is. Any thread may use it.
class GpuMessenger {
 public:
  GpuMessenger(const CommContext& context, Messenger& messenger, Switchboard& switchboard,
               std::shared_ptr<const Device> device, const GpuSettings& settings);
  GpuMessenger(const GpuMessenger&) = delete;
  GpuMessenger& operator=(const GpuMessenger&) = delete;
  ~GpuMessenger();

  // It follows the work that is on the stream now.
  std::shared_ptr<GpuMessage> post(const Call& call, cuda::Stream stream);
  // Before that message on host memory is posted: a send must not overtake those on the GPU.
  void await_earlier_sends(const Signature& send);
  // These four are as the Messenger's. Closing closes that too.
  bool await(const GpuMessage& message);
  bool test(const GpuMessage& message);
  void flush();
  void close();
  // Closes it, and shuts its routes down.
  void finish();

 private:
  using Stage = GpuMessage::Stage;
  using Messages = std::list<std::shared_ptr<GpuMessage>>;

  bool advance();
  bool step(GpuMessage& message);
  bool step_send(GpuMessage& send);
  bool step_receive(GpuMessage& receive);
  bool is_behind_its_like(const GpuMessage& message) const;
  bool is_route_busy(const GpuMessage& message) const;
  std::shared_ptr<Message> post_note(GpuMessage& message, bool is_go_ahead);
  void copy(GpuMessage& message, void* to, const void* from);
  void await_copies() const;
  void carry(GpuMessage& message);
  void work_in_background();

  const CommContext& context_;
  Messenger& messenger_;
  Switchboard& switchboard_;
  std::shared_ptr<const Device> device_;
  const GpuSettings& settings_;
  OwnStream stream_{nullptr, nullptr};

  std::mutex mutex_;
  Messages open_;  // the oldest first
  // By sender and receiver, which is the order in which all ranks end them.
  std::map<std::pair<int, int>, PairRoute> routes_;
  bool is_closed_ = false;
  std::condition_variable has_work_;
  std::thread thread_;
};

}  // namespace xrun::worker
