#pragma once

#include "common/net/resolver.hpp"
#include "common/os/background_thread.hpp"
#include "launcher/plan/torchrun_options.hpp"
#include "rendezvous/net/dialer.hpp"

namespace xrun {

// Calls the endpoint again and again until an xrun answers. Its name may not even resolve yet.
class Caller {
 public:
  struct Handlers {
    // Before each call, with what the name gave. False ends the calling.
    std::function<bool(const std::vector<IpAddress>&)> is_still_wanted;
    // After each call that found an address. With a link, that was the last.
    std::function<void(Dialer::Result)> on_result;
  };

  Caller(const EventLoop& loop, JobKey& key, const JoinOptions& join, Handlers handlers);

  // Why the last call failed; empty before that.
  const std::string& problem() const { return problem_; }

 private:
  void look_up();
  void dial(const Resolution& found);
  void try_again();

  EventLoop loop_;
  JobKey& key_;
  const JoinOptions& join_;
  Handlers handlers_;
  std::string problem_;
  Duration pause_ = 10ms;
  Timer timer_;
  std::optional<Dialer> dialer_;
  BackgroundThread resolver_;
  std::shared_ptr<void> alive_ = std::make_shared<char>();
};

}  // namespace xrun
