#pragma once

#include "common/error.hpp"
#include "launcher/join/participants.hpp"
#include "launcher/plan/options.hpp"
#include "rendezvous/net/listener.hpp"

namespace xrun {

// The launcher's side of a meeting: takes in the other xruns until the job has its nodes, and
// latecomers after that.
class Reception {
 public:
  // What the listener calls itself in its greeting.
  static constexpr int greeting = 0;

  struct Handlers {
    std::function<void(const std::string&)> say;
    // The endpoint has turned out to lead here.
    Callback on_own_call;
    // Both are by node. This xrun is the first, and has no link.
    std::function<void(std::vector<JoinRequest>, std::vector<std::unique_ptr<Link>>)> on_complete;
  };

  // Throws from the loop if the job can never form.
  Reception(const EventLoop& loop, const Options& options, JobKey& key, Fd listener,
            JoinRequest own, Handlers handlers);

  const Participants& participants() const { return participants_; }
  // Tells those who wait that there will be no job.
  void dismiss(const JobEnded& ending);
  // From then on, a caller that does not fit is turned away and ends nothing.
  using OnLatecomer = std::function<void(JoinRequest, std::unique_ptr<Link>)>;
  void take_latecomers(std::function<void(const std::string&)> say, OnLatecomer on_latecomer) {
    handlers_ = {.say = std::move(say), .on_own_call = [] {}};
    on_latecomer_ = std::move(on_latecomer);
  }

 private:
  void admit(std::unique_ptr<Link>& link, const Frame& first);
  void enrol(int id, const Frame& first);
  void turn_away(int id, const JobEnded& refusal);
  void give_up(const Error& fault);
  void leave(int id, const std::string& reason);
  void complete_when_due();
  void complete();
  void say_once(const std::string& text);

  const Options& options_;
  Handlers handlers_;
  OnLatecomer on_latecomer_;
  Participants participants_;
  std::map<int, std::unique_ptr<Link>> links_;
  int last_id_ = Participants::launcher;
  std::set<std::string> said_;
  std::optional<Error> fault_;
  int told_of_fault_ = 0;
  Timer last_call_;
  Listener listener_;
};

}  // namespace xrun
