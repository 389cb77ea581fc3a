// Between an agent and the xrun whose terminal its ranks' debuggers use. See docs/protocol.md.
#pragma once

#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// One process's debugger.
struct DebuggerId {
  RankId rank;
  AgentId agent{};
  int number = 0;

  auto operator<=>(const DebuggerId&) const = default;
  static auto fields(auto& m) { return std::tie(m.rank, m.agent, m.number); }
};

struct KeyboardWanted {
  static constexpr MessageType type = MessageType::keyboard_wanted;
  enum class When : uint8_t {
    now,
    later,  // it asks only whether there is a terminal
    never,  // it has a keyboard elsewhere, and wants only the deadlines paused
  };
  DebuggerId id;
  When when{};
  std::string host;
  std::string place;  // "at train.py:12", or "in gdb"

  static auto fields(auto& m) { return std::tie(m.id, m.when, m.host, m.place); }
};

struct KeyboardAnswer {
  static constexpr MessageType type = MessageType::keyboard_answer;
  enum class Kind : uint8_t {
    no_terminal,  // at any time, since a terminal may hang up
    window,       // there is a terminal, or it has been resized
    your_turn,
    send_more,  // the last DebuggerOutput has been written
  };
  DebuggerId id;
  Kind kind{};
  WindowSize window;

  static auto fields(auto& m) { return std::tie(m.id, m.kind, m.window); }
};

// The program runs again.
struct KeyboardReturned {
  static constexpr MessageType type = MessageType::keyboard_returned;
  DebuggerId id;
  bool is_stepping = false;  // so it is likely to be back

  static auto fields(auto& m) { return std::tie(m.id, m.is_stepping); }
};

template <MessageType Type>
struct DebuggerBytes {
  static constexpr MessageType type = Type;
  DebuggerId id;
  std::string bytes;

  static auto fields(auto& m) { return std::tie(m.id, m.bytes); }
};

// From an agent, they are those that the debugger has left unread.
using Keystrokes = DebuggerBytes<MessageType::keystrokes>;
using DebuggerOutput = DebuggerBytes<MessageType::debugger_output>;

// From the root to all agents, and from them to libxrun.
struct DeadlinePause {
  static constexpr MessageType type = MessageType::deadline_pause;
  bool is_paused = false;

  static auto fields(auto& m) { return std::tie(m.is_paused); }
};

inline bool is_for_keyboard(MessageType type) {
  return type == KeyboardWanted::type || type == KeyboardReturned::type ||
         type == Keystrokes::type || type == DebuggerOutput::type;
}

}  // namespace xrun
