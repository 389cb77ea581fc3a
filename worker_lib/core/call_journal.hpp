#pragma once

#include "rendezvous/protocol/call_log.hpp"
#include "worker_lib/core/world.hpp"

namespace xrun::worker {

// The rank's end of a CallLog. Without an agent, or where no memfd can be had, nobody reads it.
class CallJournal {
 public:
  CallJournal() = default;
  explicit CallJournal(const World& world);
  CallJournal(const CallJournal&) = delete;
  CallJournal& operator=(const CallJournal&) = delete;
  ~CallJournal();

  void enter(const Signature& call) const {
    log_->recent[call.sequence % log_->recent.size()] = call;
  }
  void await(int rank) const { log_->awaited = rank; }

 private:
  Fd file_;
  CallLog unread_;
  CallLog* log_ = &unread_;
};

}  // namespace xrun::worker
