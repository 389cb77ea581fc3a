// The hub of sends and receives.
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "hub.hpp"

namespace stand_in {
namespace {

// Nothing is buffered, as for NCCL's large messages, and they are matched by their order alone.
class PostOffice {
 public:
  bool serve(const Member& member) {
    const int rank = member.hello.rank;
    size_t count = 0;
    if (!receive_all(member.socket, &count, sizeof count)) return false;
    std::vector<Transfer> transfers(count);
    for (Transfer& transfer : transfers) {
      if (!receive_all(member.socket, &transfer, sizeof transfer)) return false;
      if (!transfer.is_send) continue;
      std::string data(transfer.size, '\0');
      if (!receive_all(member.socket, data.data(), data.size())) return false;
      const std::lock_guard lock(mutex_);
      on_their_way_[{rank, transfer.peer}].push_back(std::move(data));
      changed_.notify_all();
    }
    std::string answer;
    std::unique_lock lock(mutex_);
    for (const Transfer& transfer : transfers) {
      if (transfer.is_send) continue;
      std::deque<std::string>& queue = on_their_way_[{transfer.peer, rank}];
      changed_.wait(lock, [&] { return !queue.empty() && queue.front().size() == transfer.size; });
      answer += queue.front();
      queue.pop_front();
      changed_.notify_all();
    }
    for (const Transfer& transfer : transfers)
      changed_.wait(lock, [&] {
        return !transfer.is_send || on_their_way_[{rank, transfer.peer}].empty();
      });
    lock.unlock();
    return send_all(member.socket, answer.c_str(), answer.size() + 1);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::deque<std::string>> on_their_way_;
};

}  // namespace

void serve_transfers(const std::vector<Member>& members) {
  const auto office = std::make_shared<PostOffice>();
  for (const Member& member : members) {
    std::thread([office, member] {
      while (office->serve(member)) continue;
      close(member.socket);
    }).detach();
  }
}

}  // namespace stand_in
