// A libxrun program that takes its steps from its arguments, as tests/support/watched_jobs.py
// describes them. It has these verbs too:
//
//   init 5        with its own stall timeout, in seconds
//   subset 201    makes a group of these ranks, in this order
//   free          finalizes the group in use
//   grouped 5     makes three allreduces as one, of 40 floats in all; the first has 5
//   wait, poll    for all requests, with xrun_request_wait or xrun_request_test
//   thread 2      leaves the rank's next two steps to a new thread
//   idler         starts a thread that sleeps for good, as those of a pool do
//   join          waits for the threads
#include <xrun/xrun.h>

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

struct Step {
  std::string verb;
  std::string digits;
  int number = 0;
  int peer = 0;
  int tag = 0;
};

struct Group {
  xrun_comm* comm = nullptr;
  std::string members;  // a digit for each

  int rank_of(int job_rank) const {
    return static_cast<int>(members.find(static_cast<char>('0' + job_rank)));
  }
};

void check(xrun_status status) {
  if (status == XRUN_OK) return;
  std::printf("status %d: %s\n", status, xrun_last_error());
  std::fflush(stdout);
  _exit(9);
}

void write_checkpoint() {
  while (access("go", F_OK) != 0) usleep(20'000);
}

// One thread's part. It begins with the groups of the thread that started it.
class Runner {
 public:
  Runner() = default;
  Runner(std::vector<Group> groups, Group in_use)
      : groups_(std::move(groups)), group_(std::move(in_use)) {}

  void run(std::span<const Step> steps) {
    while (!steps.empty()) {
      const Step& step = steps.front();
      steps = steps.subspan(1);
      if (step.verb == "thread") {
        threads_.emplace_back([groups = groups_, in_use = group_, own = steps.first(step.number)] {
          Runner(groups, in_use).run(own);
        });
        steps = steps.subspan(step.number);
      } else if (!take_own_step(step) && !take_group_step(step)) {
        check(call(step));
      }
    }
  }

 private:
  float* buffer(int count) { return buffers_.emplace_back(count).data(); }
  xrun_request** request() { return &requests_.emplace_back(); }

  bool take_own_step(const Step& step) {
    if (step.verb == "nap") {
      usleep(1000 * step.number);
    } else if (step.verb == "hang") {
      write_checkpoint();
    } else if (step.verb == "say") {
      std::printf("step %d\n", step.number);
      std::fflush(stdout);
    } else if (step.verb == "idler") {
      std::thread([] {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable().wait(lock, [] { return false; });
      }).detach();
    } else if (step.verb == "join") {
      threads_.clear();
    } else if (step.verb == "wait" || step.verb == "poll") {
      for (xrun_request* each : std::exchange(requests_, {})) {
        for (int done = step.verb == "wait"; done == 0; usleep(5000))
          check(xrun_request_test(each, &done));
        check(xrun_request_wait(each));
      }
    } else {
      return false;
    }
    return true;
  }

  bool take_group_step(const Step& step) {
    if (step.verb == "init") {
      xrun_options options = XRUN_OPTIONS_INIT;
      options.stall_timeout_seconds = step.number;
      check(xrun_init(&options, &group_.comm));
      group_.members = std::string("0123456789").substr(0, xrun_size(group_.comm));
      groups_.push_back(group_);
    } else if (step.verb == "split") {
      const char color = step.digits.at(xrun_rank(groups_[0].comm));
      Group& part = groups_.emplace_back();
      for (const char rank : groups_[0].members) {
        if (step.digits.at(rank - '0') == color) part.members += rank;
      }
      check(xrun_split(groups_[0].comm, color, 0, &part.comm));
    } else if (step.verb == "subset") {
      std::vector<int> ranks;
      for (const char rank : step.digits) ranks.push_back(rank - '0');
      Group& part = groups_.emplace_back(Group{.members = step.digits});
      check(xrun_subset(groups_[0].comm, ranks.data(), static_cast<int>(ranks.size()), &part.comm));
    } else if (step.verb == "use") {
      group_ = groups_.at(step.number);
    } else if (step.verb == "free") {
      std::ranges::find(groups_, group_.comm, &Group::comm)->comm = nullptr;
      check(xrun_finalize(group_.comm));
    } else if (step.verb == "finalize") {
      for (const Group& each : groups_) check(xrun_finalize(each.comm));
    } else {
      return false;
    }
    return true;
  }

  xrun_status allreduce(int count) {
    float* const data = buffer(count);
    return xrun_allreduce(group_.comm, data, data, count, XRUN_F32, XRUN_SUM, nullptr);
  }

  xrun_status call(const Step& step) {
    const auto& [verb, digits, count, job_peer, tag] = step;
    xrun_comm* const comm = group_.comm;
    if (verb == "barrier") return xrun_barrier(comm);
    if (verb == "allreduce") return allreduce(count);
    if (verb == "grouped") {
      check(xrun_group_start(comm));
      for (const int each : {count, 10, 30 - count}) check(allreduce(each));
      return xrun_group_end(comm);
    }
    float* const data = buffer(count);
    const int peer = group_.rank_of(job_peer);
    if (verb == "iallreduce")
      return xrun_iallreduce(comm, data, data, count, XRUN_F32, XRUN_SUM, nullptr, request());
    if (verb == "broadcast")
      return xrun_broadcast(comm, data, data, count, XRUN_F32, peer, nullptr);
    if (verb == "send") return xrun_send(comm, data, count, XRUN_F32, peer, tag, nullptr);
    if (verb == "isend")
      return xrun_isend(comm, data, count, XRUN_F32, peer, tag, nullptr, request());
    if (verb == "irecv")
      return xrun_irecv(comm, data, count, XRUN_F32, peer, tag, nullptr, request());
    if (verb == "recv" && job_peer < 0)
      return xrun_recv_any(comm, data, count, XRUN_F32, nullptr, tag);
    if (verb == "recv") return xrun_recv(comm, data, count, XRUN_F32, peer, tag, nullptr);
    std::fprintf(stderr, "no such step: %s\n", verb.c_str());
    _exit(2);
  }

  std::vector<Group> groups_;
  Group group_;
  std::deque<std::vector<float>> buffers_;
  std::vector<xrun_request*> requests_;
  std::vector<std::jthread> threads_;
};

}  // namespace

int main(int argc, char** argv) {
  const char* const rank = std::getenv("XRUN_RANK");
  std::vector<Step> steps;
  for (const char* argument : std::span(argv, argc).subspan(1)) {
    std::istringstream words(argument);
    std::string ranks;
    Step step;
    words >> ranks >> step.verb >> step.digits >> step.peer >> step.tag;
    step.number = std::stoi(step.digits);
    if (rank != nullptr && ranks.find(rank) != std::string::npos) steps.push_back(step);
  }
  Runner().run(steps);
}
