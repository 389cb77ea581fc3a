#include "launcher/plan/shown_ranks.hpp"

#include "common/error.hpp"
#include "common/text/number_range.hpp"
#include "common/text/text.hpp"

namespace xrun {

std::optional<RankSet> parse_shown_ranks(std::string_view who, std::string_view text) {
  if (text == "all") return std::nullopt;
  if (text == "none") return RankSet();
  std::vector<RankSet::Range> ranges;
  for (const std::string_view item : split(text, ',')) {
    const auto range = parse_range(item, 0, max_ranks - 1);
    if (!range)
      refuse_input("{} takes ranks such as 0,4-7, or 'all' or 'none', not {}", who, quote(text));
    ranges.push_back({range->first, range->second});
  }
  return RankSet::from(std::move(ranges));
}

std::string describe_shown_ranks(const std::optional<RankSet>& shown) {
  if (!shown) return "";
  return shown->empty() ? "none" : fold_numbers(shown->list());
}

void check_shown_ranks(const Options& options, int ranks) {
  const std::optional<JoinOptions>& join = options.torchrun.join;
  const bool may_grow =
      options.membership.may_grow() || (join && join->nodes.least < join->nodes.most);
  const int most = may_grow ? options.membership.most_ranks() : ranks;
  if (!options.shown_ranks || options.shown_ranks->is_within(most)) return;
  refuse_input("--show-ranks names rank {}, but the job has {} {}", options.shown_ranks->back(),
               may_grow ? "at most" : "only", count_of(most, "rank"));
}

void choose_shown_ranks(const Options& options, const RankMap& ranks, Launch& launch) {
  const TorchrunLogs& logs = options.torchrun.logs;
  std::optional<RankSet>& shown = launch.streams.shown_ranks = options.shown_ranks;
  if (launch.spawn > 0) {
    if (shown) shown = RankSet();  // the list speaks of the first world
  } else if (!logs.shown_local_ranks.empty()) {
    RankSet passing;
    for (int rank = 0; rank < ranks.size(); ++rank) {
      if (logs.shown_local_ranks.contains(ranks.local_rank(rank))) passing.add(rank);
    }
    shown = shown ? shown->within(passing) : passing;
  }
  // An xrun on another node has flags of its own.
  launch.streams.drops_hidden_output =
      shown && !options.output_directory && logs.folder.empty() && !options.torchrun.join;
}

}  // namespace xrun
