#pragma once

#include <condition_variable>
#include <thread>

#include "worker_lib/core/first_error.hpp"
#include "worker_lib/messages/message_queues.hpp"

namespace xrun::worker {

// Sends and receives on host memory. Whichever thread waits for a message moves them all, and a
// thread of its own does so meanwhile. Only a wait has a deadline, since a receive may be posted
// long before its message is due. Any thread may use it.
class Messenger {
 public:
  Messenger(const World& world, FirstError& first_error, Switchboard& switchboard,
            Duration stall_timeout, const CallJournal& journal);
  Messenger(const Messenger&) = delete;
  Messenger& operator=(const Messenger&) = delete;
  ~Messenger();

  // It may wait for the peer's kernel, but not for the peer.
  std::shared_ptr<Message> post(const Call& call);
  // For messages that nobody is about to wait for.
  void continue_in_background();
  // False if the message was cancelled. Once it has thrown, no buffer is touched again.
  bool await(const Message& message);
  // Whether await() would return at once. Throws as that does.
  bool test(const Message& message);
  // Waits for the sends.
  void flush();
  // Cancels what is left.
  void close();
  // Closes, and waits until the kernel has passed the sends on. It gives up on those of a closed
  // socket after a few minutes, and their receives may come later than that.
  void finish();

 private:
  using Lock = std::unique_lock<std::mutex>;

  template <typename Body>
  auto locked(const Body& body);
  void connect(Lock& lock, const Signature& send);
  bool advance();
  bool sleep(Lock& lock);
  void wake_sleepers();
  void check_for_departure(const Message& message);
  void work_in_background();

  const World& world_;
  FirstError& first_error_;
  Switchboard& switchboard_;
  Duration stall_timeout_;
  const CallJournal& journal_;

  std::mutex dialling_;  // taken before the other
  std::mutex mutex_;
  MessageQueues queues_;
  bool is_closed_ = false;
  std::exception_ptr failure_;
  std::vector<int> sleepers_;  // an eventfd for each thread in poll
  Clock::time_point last_test_;
  std::condition_variable has_work_;
  bool is_wanted_ = false;  // the background thread
  std::thread thread_;
};

}  // namespace xrun::worker
