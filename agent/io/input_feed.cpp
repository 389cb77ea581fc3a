#include "agent/io/input_feed.hpp"

#include <unistd.h>

#include <cerrno>

namespace xrun {

InputFeed::InputFeed(const EventLoop& loop, Callback want_more)
    : loop_(loop), want_more_(std::move(want_more)) {}

void InputFeed::connect(Fd pipe) {
  pipe_.emplace(loop_, std::move(pipe));
  want_more_();
}

void InputFeed::feed(std::string bytes) {
  if (bytes.empty()) pipe_.reset();
  waiting_ = std::move(bytes);
  if (pipe_) write();
}

void InputFeed::write() {
  const ssize_t size = ::write(pipe_->get(), waiting_.data(), waiting_.size());
  if (size < 0 && errno != EAGAIN && errno != EINTR) return pipe_.reset();  // the rank closed it
  if (size > 0) waiting_.erase(0, size);
  if (waiting_.empty()) return want_more_();
  pipe_->when_writable([this] { write(); });
}

}  // namespace xrun
