#pragma once

#include <functional>
#include <map>

#include "rendezvous/status/status_messages.hpp"

namespace xrun {

// Makes one answer to a CallQuery from those of a node's children and its own. It owns no socket or
// clock.
class CallGatherer {
 public:
  using OnSummary = std::function<void(CallSummary)>;

  // An agent counts as one of its own `parties`.
  explicit CallGatherer(int parties) : parties_(parties) {}

  // Calls back once all parties have answered, or at `close`.
  void open(int id, OnSummary on_summary);
  void receive(CallReply reply);
  void close(int id);

  // What the parties that have finished said last.
  CallSummary last_words() const { return combine({}); }

 private:
  using Answers = std::map<int, CallSummary>;  // by agent

  struct Open {
    Answers answers;
    OnSummary on_summary;
    size_t settled = 0;  // parties that have answered or finished
  };

  CallSummary combine(Answers answers) const;

  size_t parties_;
  Answers finished_;
  std::map<int, Open> open_;
};

// An agent's part in queries and alarms, for one attempt.
class CallRelay {
 public:
  struct Effects {
    std::function<void(const Frame&)> to_parent;
    std::function<void(Duration, std::function<void()>)> after;
  };

  CallRelay(int agent, int children, Effects effects)
      : agent_(agent), effects_(std::move(effects)), gatherer_(children + 1) {}

  // `answer` must follow, with the node's own ranks.
  void begin(const CallQuery& query);
  void answer(int id, CallSummary own) { gatherer_.receive({id, agent_, std::move(own)}); }
  // False if the frame is to be passed up.
  bool from_child(const Frame& frame);
  // One alarm goes up between two queries, however many ranks below raise it.
  void raise_alarm();
  // All ranks below have ended, and no query will be answered from now on.
  void finish(CallSummary own);

 private:
  int agent_;
  Effects effects_;
  CallGatherer gatherer_;
  bool has_raised_alarm_ = false;
};

}  // namespace xrun
