#pragma once

#include <termios.h>

#include "common/os/event_loop.hpp"
#include "launcher/status/messages.hpp"

namespace xrun {

// The terminal at stdout, as a full screen that is drawn in place. Destruction gives it back.
class FullScreen {
 public:
  // False for a pipe, a dumb terminal, or a command in the background.
  static bool is_possible();

  FullScreen(const EventLoop& loop, std::function<void(char key)> on_key);
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen() { give_back(); }

  // Around a suspension.
  void give_back();
  void take();

  // What does not fit is cut off. The footer has the last row.
  void draw(const std::vector<ViewLine>& lines, const std::string& footer) const;

 private:
  void watch_keys();

  std::function<void(char)> on_key_;
  std::optional<WatchedFd> keyboard_;
  termios usual_modes_{};
  bool is_taken_ = false;
};

}  // namespace xrun
