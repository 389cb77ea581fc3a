#include "launcher/diagnosis/failure_summary.hpp"

#include <algorithm>
#include <csignal>

#include "common/error.hpp"
#include "common/text/last_lines.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/wait_report.hpp"

namespace xrun {
namespace {

constexpr size_t most_hidden_kinds = 8;
constexpr size_t most_other_kinds = 4;

void add_lines(FailureSummary::Lines& lines, const FailureSummary::Lines& more,
               const std::string& margin = "") {
  for (const std::string& line : more) lines.push_back(margin + line);
}

}  // namespace

void FailureSummary::add(ExitDetails details, std::optional<int> culprit) {
  check_rank(plan_.ranks, details.rank);
  if (details.rank == culprit || filter_.thin_out(details))
    details_[details.rank] = std::move(details);
}

void FailureSummary::note_killed(const std::vector<int>& ranks) {
  for (const int rank : ranks) killed_.add(rank);
}

std::string FailureSummary::describe_end(int rank) const {
  std::string text = fmt::format("{} {}", plan_.name_ranks({rank}), ended_.at(rank).describe());
  const auto details = details_.find(rank);
  if (details == details_.end() || details->second.memory_evidence.empty()) return text;
  return text + ", probably for lack of memory: " + details->second.memory_evidence;
}

bool FailureSummary::was_stopped(int rank, const Blame& blame) const {
  const auto end = ended_.find(rank);
  if (end == ended_.end()) return false;
  // With no culprit, it may be that of a second Ctrl-C.
  if (end->second.signal == SIGKILL)
    return killed_.contains(rank) || plan_.launch.grace == 0s || !blame.culprit;
  return end->second.shell_status() == exit_status::signal_base + blame.stop_signal;
}

std::vector<FailureSummary::Group> FailureSummary::groups(const Blame& blame) const {
  std::map<std::pair<uint64_t, int>, Group> by_kind;
  for (const auto& [rank, details] : details_) {
    // A rank that has printed its traceback takes a while to exit, and is mostly stopped first.
    // After Ctrl-C, the traceback is that of a KeyboardInterrupt.
    const bool is_stopped = was_stopped(rank, blame);
    const bool has_failed =
        is_stopped ? details.has_traceback && blame.stop_signal != SIGINT : details.status != 0;
    if (rank != blame.culprit && (!has_failed || !ended_.contains(rank))) continue;
    Group& group = by_kind[{details.likeness, details.has_traceback ? 0 : details.status}];
    group.ranks.add(rank);
    if (is_stopped) group.stopped.add(rank);
    group.samples.push_back(&details);
    group.has_culprit = group.has_culprit || rank == blame.culprit;
  }
  std::vector<Group> all;
  for (auto& [kind, group] : by_kind) {
    std::ranges::sort(group.samples, {}, [&](const ExitDetails* each) {
      return std::tuple(each->words.empty(), each->rank != blame.culprit,
                        was_stopped(each->rank, blame), each->rank);
    });
    group.samples.resize(std::min<size_t>(group.samples.size(), LastWordsFilter::most_alike));
    all.push_back(std::move(group));
  }
  std::ranges::sort(all, {}, [](const Group& group) {
    return std::tuple(!group.has_culprit, group.stopped == group.ranks, group.ranks.front());
  });
  return all;
}

std::string FailureSummary::describe_end(const Group& group) const {
  if (group.ranks.size() == 1 && group.stopped.empty()) return describe_end(group.ranks.front());
  std::string deed = "failed";
  const auto end_of = [this](int rank) { return ended_.at(rank).describe(); };
  const auto ends_like_first = [&](int rank) {
    return end_of(rank) == end_of(group.ranks.front());
  };
  if (group.stopped == group.ranks) {
    deed = "had printed a traceback when xrun ended the ranks";
  } else if (std::ranges::all_of(group.ranks.list(), ends_like_first)) {
    deed = replace_all(end_of(group.ranks.front()), "was ", "were ");
  }
  return plan_.name_ranks(group.ranks.list()) + " " + deed;
}

FailureSummary::Lines FailureSummary::last_words(const Group& group) const {
  const ExitDetails& speaker = group.speaker();
  Lines lines;
  const auto add_stream = [&](const Lines& words, std::string_view where) {
    if (words.empty()) return;
    if (group.ranks.size() > 1) {
      lines.push_back(fmt::format("  the last lines of ranks {}{}, as rank {} wrote them:",
                                  list_ranks(group.ranks.list(), longest_rank_list), where,
                                  speaker.rank));
    } else {
      const std::string whose =
          plan_.launch.spawn > 0 ? "its" : fmt::format("rank {}'s", speaker.rank);
      lines.push_back(fmt::format("  {} last lines{}:", whose, where));
    }
    add_lines(lines, words, "  | ");
  };
  add_stream(speaker.words.output, " on stdout");
  add_stream(speaker.words.errors, plan_.launch.streams.are_one ? "" : " on stderr");
  for (const ExitDetails* other : group.samples) {
    const std::string& gist = other->words.gist;
    if (!gist.empty() && masked(gist, false) != masked(speaker.words.gist, false))
      lines.push_back(fmt::format("  rank {} has other numbers: {}", other->rank, gist));
  }
  return lines;
}

FailureSummary::Lines FailureSummary::hidden_others(const Blame& blame) const {
  const std::optional<RankSet>& shown = plan_.launch.streams.shown_ranks;
  if (!shown) return {};
  Lines lines;
  RankSet left_out;
  size_t kinds = 0;
  for (const Group& group : groups(blame)) {
    if (group.has_culprit || !group.ranks.within(*shown).empty()) continue;
    if (++kinds > most_hidden_kinds) {
      left_out.add(group.ranks);
    } else {
      lines.push_back("hidden " + describe_end(group));
      add_lines(lines, last_words(group));
    }
  }
  if (!left_out.empty())
    lines.push_back(fmt::format("hidden {} failed too", plan_.name_ranks(left_out.list())));
  return lines;
}

FailureSummary::Lines FailureSummary::hidden_culprit(const Blame& blame) const {
  if (!blame.culprit || !plan_.launch.streams.hides(*blame.culprit)) return {};
  const std::vector<Group> all = groups(blame);
  if (all.empty() || !all.front().has_culprit || all.front().speaker().words.empty()) return {};
  Lines lines = {fmt::format("the fault was in hidden {}", plan_.name_ranks({*blame.culprit}))};
  add_lines(lines, last_words(all.front()));
  return lines;
}

FailureSummary::Lines FailureSummary::closing_lines(const Blame& blame, const std::string& reason,
                                                    bool reason_is_buried) const {
  if (!blame.culprit) return {};
  const bool is_alone = plan_.ranks.size() == 1 && plan_.launch.spawn == 0;
  if (is_alone && !plan_.launch.streams.hides(0)) return {};
  const std::vector<Group> all = groups(blame);
  const auto is_silent = [](const Group& group) { return group.speaker().words.empty(); };
  Lines lines = {"summary: " + reason};
  if (std::ranges::all_of(all, is_silent)) return reason_is_buried ? lines : Lines();
  RankSet failed;
  RankSet left_out;
  size_t kinds = 0;
  for (const Group& group : all) {
    failed.add(group.ranks);
    const std::string& gist = group.speaker().words.gist;
    if (group.has_culprit) {
      add_lines(lines, last_words(group));
    } else if (++kinds > most_other_kinds) {
      left_out.add(group.ranks);
    } else {
      lines.push_back(
          fmt::format("  also, {}{}", describe_end(group), gist.empty() ? "" : ": " + quote(gist)));
    }
  }
  if (!left_out.empty())
    lines.push_back(fmt::format("  also, {} failed", plan_.name_ranks(left_out.list())));
  RankSet stopped;
  for (const auto& [rank, end] : ended_) {
    if (!failed.contains(rank) && was_stopped(rank, blame)) stopped.add(rank);
  }
  if (failed.size() > 1 && !stopped.empty())
    lines.push_back("  xrun ended " + plan_.name_ranks(stopped.list()));
  return lines;
}

}  // namespace xrun
