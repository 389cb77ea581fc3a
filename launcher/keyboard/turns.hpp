#pragma once

#include <map>

#include "rendezvous/protocol/debugger_messages.hpp"

namespace xrun {

// Which debugger has the keyboard, and which wait for it. It owns no terminal or clock.
class Turns {
 public:
  void want(const KeyboardWanted& request);
  void give_back(const KeyboardReturned& news);
  // The holder's step is taking long. It may be waiting for a rank that waits for the keyboard.
  void note_long_step();
  // Begins the next turn if one is due, and then gives true.
  bool pass_on();

  const std::optional<KeyboardWanted>& holder() const { return holder_; }
  bool is_holder(const DebuggerId& id) const { return holder_ && holder_->id == id; }
  bool holder_is_at_prompt() const { return holder_ && holder_state_ == State::at_prompt; }
  bool is_wanted() const { return holder_ || !queue_.empty(); }
  std::vector<DebuggerId> waiting() const;
  // One for whose sake the deadlines pause, or null.
  const KeyboardWanted* cause_of_pause() const;

  // "rank 1 on node2 has the keyboard; ranks 2-3 wait for it"
  std::string describe() const;

 private:
  enum class State { at_prompt, stepping, running };

  void forget(const DebuggerId& id);

  std::optional<KeyboardWanted> holder_;
  State holder_state_ = State::at_prompt;
  // Those that came during one turn go by rank, and after those of earlier turns.
  std::map<std::pair<int, DebuggerId>, KeyboardWanted> queue_;
  std::map<DebuggerId, int> turn_of_arrival_;
  int turn_ = 0;
  std::map<DebuggerId, KeyboardWanted> elsewhere_;
};

// "rank 1 on node2"
std::string name_rank(const KeyboardWanted& request);

}  // namespace xrun
