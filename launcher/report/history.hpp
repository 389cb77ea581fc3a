// What --report-html needs beyond the Timeline. Times count from the job's start.
#pragma once

#include <deque>

#include "launcher/report/activity_grid.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

struct WorldHistory {
  struct Stack {
    std::vector<std::string> frames;
    std::string why_none;
    Duration taken{};
  };

  std::optional<ActivityGrid> grid;  // nothing once it has made room for later worlds
  std::optional<int> culprit;
  std::optional<Duration> ending;  // when its attempt failed or was interrupted
  // These two are by rank. Of an earlier attempt, only the culprit's are kept.
  std::map<int, std::string> output;
  std::map<int, Stack> stacks;
  std::vector<std::string> last_look;  // the table of --status, before the ranks were stopped
};

// Its size grows neither with the job's length nor with what the ranks write.
class History {
 public:
  // An attempt's place in the Timeline, and a spawn's number or 0.
  using WorldId = std::pair<int, int>;

  struct Message {
    Duration when{};
    std::string text;
  };

  // The first world begins an attempt. The others below belong to the latest attempt.
  void begin_world(int spawn, int ranks);
  // It and add_stacks throw ProtocolError for what makes no sense.
  void add(int spawn, const Activity& activity);
  // False if there are none.
  bool add_stacks(int spawn, const std::vector<RankStatus>& ranks, Duration now);
  WorldHistory& world(int spawn) { return worlds_.at({attempt_, spawn}); }
  void add_message(Duration now, std::string text);
  // Makes older worlds coarser, and forgets the oldest, until they fit. Call it at the end too.
  void make_room();

  const std::map<WorldId, WorldHistory>& worlds() const { return worlds_; }
  // The latest, of those that xrun has said.
  const std::deque<Message>& messages() const { return messages_; }
  size_t messages_dropped() const { return messages_dropped_; }

 private:
  int attempt_ = -1;
  std::map<WorldId, WorldHistory> worlds_;
  std::deque<Message> messages_;
  size_t messages_dropped_ = 0;
};

}  // namespace xrun
