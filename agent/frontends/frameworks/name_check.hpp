#pragma once

#include "common/os/background_thread.hpp"
#include "common/os/event_loop.hpp"
#include "rendezvous/protocol/framework_setup.hpp"

namespace xrun {

// Finds out where some host names or addresses lead from this host. It connects to none of them.
class NameCheck {
 public:
  using OnDone = std::function<void(std::vector<NameTarget>)>;

  // `on_done` is called once, from the loop, with a target for each name.
  NameCheck(const EventLoop& loop, const std::vector<std::string>& names, const OnDone& on_done);

 private:
  std::shared_ptr<OnDone> waiter_;
  Timer deadline_;
  BackgroundThread resolver_;
};

}  // namespace xrun
