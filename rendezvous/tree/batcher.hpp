#pragma once

#include <functional>

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/status/exit_details.hpp"

namespace xrun {

// An agent's way to its parent. When many ranks or nodes have news at once, it sends that in a few
// batches. The order of frames is kept, and the first failure is never held back. It owns no socket
// or clock.
class Batcher {
 public:
  using StartTimer = std::function<void(Duration, std::function<void()>)>;

  Batcher(std::function<void(Frame)> to_parent, StartTimer start_timer)
      : to_parent_(std::move(to_parent)), start_timer_(std::move(start_timer)) {}

  // Of the agent's own frames, only the endings of ranks may wait.
  void send(Frame frame) { pass_on(std::move(frame), false); }
  // Of a child's, so may all that every node sends at about the same time.
  void relay(Frame frame) { pass_on(std::move(frame), true); }
  // No more is expected for now.
  void flush();

  void begin_attempt();
  // From then on, the ExitDetails of most ranks say only that they were stopped.
  void note_stop(const Stop& stop);

 private:
  void pass_on(Frame frame, bool is_childs);
  void hold(ExitDetails details);
  void hold_for_a_while();

  std::function<void(Frame)> to_parent_;
  StartTimer start_timer_;
  std::string held_;
  bool is_holding_ = false;
  bool has_sent_failure_ = false;
  std::optional<Stop> stop_;
  LastWordsFilter last_words_;
};

// Calls back with each frame of a batch, or with the frame itself if it is none.
void unpack(Frame frame, const std::function<void(Frame)>& on_frame);

}  // namespace xrun
