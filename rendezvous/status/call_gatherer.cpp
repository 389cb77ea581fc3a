#include "rendezvous/status/call_gatherer.hpp"

#include <utility>

namespace xrun {

void CallGatherer::open(int id, OnSummary on_summary) {
  open_[id] = {.on_summary = std::move(on_summary), .settled = finished_.size()};
  if (finished_.size() >= parties_) close(id);
}

void CallGatherer::receive(CallReply reply) {
  if (finished_.contains(reply.agent)) return;
  std::vector<int> complete;
  for (auto& [id, open] : open_) {
    const bool concerns_it = reply.id == id || reply.id == CallReply::last;
    if (concerns_it && !open.answers.contains(reply.agent) && ++open.settled >= parties_)
      complete.push_back(id);
  }
  if (reply.id == CallReply::last) {
    finished_[reply.agent] = std::move(reply.summary);
  } else if (open_.contains(reply.id)) {
    open_[reply.id].answers[reply.agent] = std::move(reply.summary);
  }
  for (const int id : complete) close(id);
}

void CallGatherer::close(int id) {
  const auto entry = open_.extract(id);
  if (!entry.empty()) entry.mapped().on_summary(combine(std::move(entry.mapped().answers)));
}

CallSummary CallGatherer::combine(Answers answers) const {
  for (const auto& [agent, summary] : finished_) answers[agent] = summary;
  std::vector<CallSummary> parts;
  parts.reserve(answers.size());
  for (auto& [agent, summary] : answers) parts.push_back(std::move(summary));
  return merge(std::move(parts));
}

void CallRelay::begin(const CallQuery& query) {
  has_raised_alarm_ = false;
  gatherer_.open(query.id, [this, id = query.id](CallSummary summary) {
    effects_.to_parent(encode(CallReply{id, agent_, std::move(summary)}));
  });
  effects_.after(query.time_left, [this, id = query.id] { gatherer_.close(id); });
}

bool CallRelay::from_child(const Frame& frame) {
  if (frame.type == CallAlarm::type) raise_alarm();
  if (frame.type == CallReply::type) gatherer_.receive(decode<CallReply>(frame));
  return frame.type == CallAlarm::type || frame.type == CallReply::type;
}

void CallRelay::raise_alarm() {
  if (!std::exchange(has_raised_alarm_, true)) effects_.to_parent(encode(CallAlarm{}));
}

void CallRelay::finish(CallSummary own) {
  answer(CallReply::last, std::move(own));
  effects_.to_parent(encode(CallReply{CallReply::last, agent_, gatherer_.last_words()}));
}

}  // namespace xrun
