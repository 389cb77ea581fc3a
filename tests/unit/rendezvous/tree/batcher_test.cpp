#include "rendezvous/tree/batcher.hpp"

#include <utility>

#include "rendezvous/status/exit_details.hpp"
#include "rendezvous/status/status_messages.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

struct Uplink {
  int frames = 0;
  std::string heard;  // a rank's number for its end, d or - for details with words or without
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
      const bool is_details = frame.type == ExitDetails::type;
      heard += !is_details ? "!" : decode<ExitDetails>(frame).words.empty() ? "-" : "d";
    }
  }
  void fail(int rank, int status = 1, bool has_traceback = false, uint64_t likeness = 0) {
    batcher.send(encode(ExitDetails{rank, "", {{"words"}}, status, has_traceback, likeness}));
    batcher.send(encode(RankEnded{rank, {.code = status}}));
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

TEST_CASE_METHOD(Uplink, "nothing is told of a rank that was merely stopped, unless it is blamed") {
  batcher.note_stop({SIGTERM, 2});
  batcher.note_stop({SIGKILL});
  for (const int rank : {1, 2, 3}) fail(rank, 143);
  fail(4, 143, true);
  fail(5, 1);
  batcher.send(encode(SubtreeDone{}));
  CHECK(heard == "1d23d4d5!");
}

TEST_CASE_METHOD(Uplink, "of ranks that fail alike, only the first few send their words") {
  for (const int rank : {0, 1, 2, 3, 4}) fail(rank);
  fail(5, 1, false, 7);
  batcher.note_stop({SIGTERM, 6});
  fail(6);
  batcher.begin_attempt();
  fail(7);
  CHECK(heard == "d0d1d2d3-4d5d6d7");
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
