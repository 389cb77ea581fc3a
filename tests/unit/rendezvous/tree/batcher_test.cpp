#include "rendezvous/tree/batcher.hpp"

#include <utility>

#include "rendezvous/status/exit_details.hpp"
#include "rendezvous/status/status_messages.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

struct Uplink {
  int frames = 0;
  std::string heard;  // a rank's number for its end, d for details, and ! for anything else
  std::function<void()> after_pause;
  Batcher batcher{[this](Frame batch) {
                    ++frames;
                    unpack(std::move(batch), std::bind_front(&Uplink::hear, this));
                  },
                  [this](Duration, auto then) { after_pause = std::move(then); }};

  void hear(const Frame& frame) {
    if (frame.type == RankEnded::type) {
      heard += std::to_string(decode<RankEnded>(frame).rank);
    } else {
      heard += frame.type == ExitDetails::type ? "d" : "!";
    }
  }
  void fail(int rank) {
    batcher.send(encode(ExitDetails{rank}));
    batcher.send(encode(RankEnded{rank, {.code = 1}}));
  }
};

}  // namespace

TEST_CASE_METHOD(Uplink, "endings go up in batches and in order, but the first failure at once") {
  for (const int rank : {0, 1, 2}) batcher.send(encode(RankEnded{rank}));
  CHECK(heard == "0");
  for (const int rank : {3, 4, 5}) fail(rank);
  CHECK(heard == "012d3");
  std::exchange(after_pause, nullptr)();
  fail(6);
  batcher.send(encode(SubtreeDone{}));
  CHECK((heard == "012d3d4d5d6!" && frames == 5));
}

TEST_CASE_METHOD(Uplink, "once the ranks are being stopped, only the culprit's details go up") {
  batcher.note_stop({SIGTERM, 2});
  batcher.note_stop({SIGKILL});
  for (const int rank : {1, 2, 3}) fail(rank);
  batcher.send(encode(SubtreeDone{}));
  CHECK(heard == "1d23!");
}

TEST_CASE_METHOD(Uplink,
                 "what every node below sends waits for a batch, but not the agent's own failure") {
  for (int node = 0; node < 100; ++node) batcher.relay(encode(Milestones{}));
  CHECK((heard.size() == 1 && frames == 1));
  batcher.relay(encode(Failure{}));
  CHECK((heard.size() == 101 && frames == 2));
  batcher.relay(encode(Failure{}));
  CHECK(frames == 2);
  batcher.send(encode(Failure{}));
  CHECK((heard.size() == 103 && frames == 4));
}

TEST_CASE_METHOD(Uplink, "news of ranks that have started does not break up a batch of endings") {
  for (const int rank : {0, 1, 2}) {
    batcher.send(encode(Milestones{}));
    batcher.send(encode(RankEnded{rank}));
  }
  CHECK(heard == "!0");
  std::exchange(after_pause, nullptr)();
  CHECK((heard == "!0!1!2" && frames == 3));
}
