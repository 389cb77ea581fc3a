#include "scheduler_adapters/ssh/late_names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"

namespace xrun::ssh {

LateNames::LateNames(const EventLoop& loop, Duration start_timeout, Say say)
    : timeout_(std::max(10s, std::chrono::floor<std::chrono::seconds>(start_timeout / 6))),
      say_(std::move(say)),
      notice_(loop) {
  // The start's own deadline then ends the wait.
  if (start_timeout > 0s) timeout_ = std::min(timeout_, start_timeout);
}

bool LateNames::keep_trying(const std::string& name, const std::string& problem) {
  if (!deadline_) {
    deadline_ = Clock::now() + timeout_;
    // A moment later, so that it can name the other hosts too.
    notice_.start(interval / 2, [this, problem] {
      std::ranges::sort(names_);
      names_.erase(std::unique(names_.begin(), names_.end()), names_.end());
      say_({fmt::format("cannot resolve {} yet ({}); trying again for up to {}", list_some(names_),
                        problem, format_duration(timeout_)),
            Cause::unknown_host});
    });
  }
  if (notice_.pending()) names_.push_back(name);
  return Clock::now() < *deadline_;
}

}  // namespace xrun::ssh
