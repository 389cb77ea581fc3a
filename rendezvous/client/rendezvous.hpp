#pragma once

#include <stdexcept>

#include "rendezvous/protocol/immediate_store_messages.hpp"

namespace xrun {

// The generation has been aborted, here or elsewhere.
class Aborted : public std::runtime_error {
 public:
  Aborted(AbortCause cause, const std::string& reason, Cause origin = Cause::other)
      : runtime_error(reason), cause_(cause), origin_(origin) {}
  AbortCause cause() const { return cause_; }
  Cause origin() const { return origin_; }

  uint64_t group = 0;  // the id of the communicator on which this rank has found the fault

 private:
  AbortCause cause_;
  Cause origin_;
};

// A rank's line to the rest of one generation of its world, however that was found. A fence has
// the deadline of init, and throws Aborted when the generation is aborted. Any wait may throw
// Interrupted.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  virtual const Welcome& welcome() const = 0;
  // What the user would change, given xrun's option for it, such as "--stall-timeout".
  virtual std::string name_of_setting(std::string_view option) const = 0;

  // Others can read it after the next fence.
  virtual void put(const std::string& key, const std::string& value) = 0;
  virtual void fence() = 0;
  virtual std::optional<std::string> get(const std::string& key) = 0;
  virtual void announce_ready() = 0;

  // Makes this the line of an xrun_rendezvous, before its first fence.
  virtual void open_store() = 0;
  // Who keeps the store, for messages.
  virtual std::string name_of_store() = 0;
  // Nothing if there is no answer for a while. Asking again does not repeat the effect.
  virtual std::optional<StoreReply> ask_store(const StoreRequest& request) = 0;
  // After a watch: returns when the key may have been set, or after `timeout`. True if it is worth
  // asking again.
  virtual bool await_wake_up(Duration timeout) = 0;

  // Any thread may call these three. All ranks learn of the same abort, the first to be reported,
  // and the user sees the first notice on each topic.
  virtual void report_abort(const Aborted& error, int culprit) = 0;
  void notify(const std::string& topic, const Diagnostic& message,
              Notice::Kind kind = Notice::Kind::plain) {
    send_notice({topic, message.text, kind, message.cause});
  }
  // Throws Aborted if the generation has been aborted, or is within `timeout`.
  void check_for_abort(Duration timeout = 0ms) { await_abort(timeout); }

  // Any thread. Has the launcher look for a deadlock, if there is a launcher. See CallLog.
  virtual void announce_standstill() {}

  // For a forked child, which must not keep the rank looking alive.
  virtual void close() = 0;

 private:
  virtual void send_notice(const Notice& notice) = 0;
  virtual void await_abort(Duration timeout) = 0;
};

}  // namespace xrun
