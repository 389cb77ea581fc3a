#include "launcher/keyboard/turns.hpp"

#include <fmt/core.h>

#include <set>

#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

constexpr size_t longest_list_of_waiting = 40;

}  // namespace

void Turns::want(const KeyboardWanted& request) {
  forget(request.id);
  if (request.when == KeyboardWanted::When::never) {
    elsewhere_[request.id] = request;
  } else if (is_holder(request.id)) {
    holder_state_ = State::at_prompt;
  } else {
    turn_of_arrival_[request.id] = turn_;
    queue_[{turn_, request.id}] = request;
  }
}

void Turns::give_back(const KeyboardReturned& news) {
  forget(news.id);
  if (!is_holder(news.id)) return;
  holder_state_ = State::stepping;
  if (!news.is_stepping) holder_.reset();
}

void Turns::forget(const DebuggerId& id) {
  elsewhere_.erase(id);
  if (const auto arrival = turn_of_arrival_.extract(id)) queue_.erase({arrival.mapped(), id});
}

void Turns::note_long_step() {
  if (holder_state_ == State::stepping) holder_state_ = State::running;
}

bool Turns::pass_on() {
  if (queue_.empty() || (holder_ && holder_state_ != State::running)) return false;
  holder_ = queue_.begin()->second;
  holder_state_ = State::at_prompt;
  forget(holder_->id);
  ++turn_;
  return true;
}

std::vector<DebuggerId> Turns::waiting() const {
  std::vector<DebuggerId> ids;
  ids.reserve(queue_.size());
  for (const auto& [place, request] : queue_) ids.push_back(request.id);
  return ids;
}

const KeyboardWanted* Turns::cause_of_pause() const {
  if (holder_ && holder_state_ != State::running) return &*holder_;
  if (!queue_.empty()) return &queue_.begin()->second;
  return elsewhere_.empty() ? nullptr : &elsewhere_.begin()->second;
}

std::string Turns::describe() const {
  std::string turn = name_rank(holder_.value()) + " has the keyboard";
  std::map<int, std::set<int>> by_spawn;
  for (const DebuggerId& id : waiting()) by_spawn[id.rank.spawn].insert(id.rank.rank);
  if (by_spawn.empty()) return turn;
  std::vector<std::string> names;
  names.reserve(by_spawn.size());
  for (const auto& [spawn, ranks] : by_spawn)
    names.push_back(name_ranks({ranks.begin(), ranks.end()}, {}, longest_list_of_waiting, spawn));
  const bool is_one = by_spawn.size() == 1 && by_spawn.begin()->second.size() == 1;
  return fmt::format("{}; {} {} for it", turn, list_some(names), is_one ? "waits" : "wait");
}

std::string name_rank(const KeyboardWanted& request) {
  return name_ranks({request.id.rank.rank}, {request.host}, std::string::npos,
                    request.id.rank.spawn);
}

}  // namespace xrun
