#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/error.hpp"
#include "common/os/event_loop.hpp"

namespace xrun::ssh {

// A name may reach the name server a little after its host is up, as in Kubernetes, and looks like
// a mistyped one until then. This decides how long a job's hosts wait for that.
class LateNames {
 public:
  using Say = std::function<void(const Diagnostic&)>;
  static constexpr Duration interval = 500ms;

  // `say` is called at most once.
  LateNames(const EventLoop& loop, Duration start_timeout, Say say);

  // The name has just failed to resolve. True if it should be looked up again, after `interval`.
  bool keep_trying(const std::string& name, const std::string& problem);

 private:
  Duration timeout_;
  Say say_;
  std::optional<Clock::time_point> deadline_;
  std::vector<std::string> names_;  // for the notice
  Timer notice_;
};

}  // namespace xrun::ssh
