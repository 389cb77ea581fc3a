#include "launcher/status/live/view.hpp"

#include <algorithm>
#include <set>

#include "common/text/text.hpp"

namespace xrun {
namespace {

using RankGroup = std::vector<int>;

// A job that gets on is always in some shorter wait.
constexpr Duration notable_wait = 2s;

std::optional<StallExplanation> lasting_holdup(const Plan& plan, const RankStatuses& statuses) {
  const auto is_notable = [](const Wait& wait) { return wait.longest >= notable_wait; };
  const auto is_in_init = [](const auto& rank) { return rank.second.phase == RankPhase::in_init; };
  if (std::ranges::none_of(statuses.calls.waits, is_notable) &&
      std::ranges::none_of(statuses.ranks, is_in_init)) {
    return std::nullopt;
  }
  return who_holds_up(plan, statuses);
}

// At most three digits and a letter: "812M", "1.2G".
std::string with_prefix(const std::optional<double>& figure, double step,
                        std::string_view letters) {
  if (!figure) return "-";
  double value = *figure;
  size_t power = 0;
  for (; value >= 999.5 && power < letters.size(); ++power) value /= step;
  return fmt::format("{:.{}f}{}", value, value > 0 && value < 9.95 ? 1 : 0,
                     power == 0 ? "" : letters.substr(power - 1, 1));
}

std::string as_percent(const std::optional<double>& figure, double factor = 1) {
  return figure ? fmt::format("{:.0f}%", *figure * factor) : "-";
}

// Widths are fixed where they can be, so that columns stay put from one view to the next.
std::string figure_cell(const std::vector<std::string>& texts, bool has_gpus) {
  return fmt::format("{:>5} {:>5}{}  {:>7}  {:>4}", texts[0], texts[1],
                     has_gpus ? fmt::format("  {:>4} {:>5}", texts[2], texts[3]) : "", texts[4],
                     texts[5]);
}

std::vector<std::string> figure_texts(const LiveView& view, const RankGroup& group) {
  std::vector<const Figures*> all;
  all.reserve(group.size());
  for (const int rank : group) all.push_back(&view.figures[rank].figures);
  return {as_percent(median_of(all, &Figures::cpu_percent)),
          with_prefix(median_of(all, &Figures::memory_bytes), 1024, "KMGT"),
          as_percent(median_of(all, &Figures::gpu_percent)),
          with_prefix(median_of(all, &Figures::gpu_memory_bytes), 1024, "KMGT"),
          with_prefix(median_of(all, &Figures::calls_per_second), 1000, "kMG"),
          as_percent(median_of(all, &Figures::waiting_share), 100)};
}

std::string_view commonest(const LiveView& view, const RankGroup& group,
                           std::string LiveView::Rank::*text) {
  std::map<std::string_view, int> counts;
  for (const int rank : group) ++counts[view.ranks[rank].*text];
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

std::vector<std::string> cells_of(const LiveView& view, const RankGroup& group, bool has_gpus) {
  std::set<int> nodes;
  for (const int rank : group) nodes.insert(view.ranks[rank].node);
  const Oddity oddity = view.figures[group.front()].oddity;
  const bool is_one = group.size() == 1;
  return {is_one ? std::to_string(group.front()) : fmt::format("({})", group.size()),
          nodes.size() == 1 ? view.hosts[*nodes.begin()] : fmt::format("({})", nodes.size()),
          std::string(commonest(view, group, &LiveView::Rank::phase)),
          figure_cell(figure_texts(view, group), has_gpus),
          std::string(!is_one && oddity == Oddity::none ? "typical" : oddity_name(oddity)),
          std::string(commonest(view, group, &LiveView::Rank::call))};
}

// Each kind of rank has a row if there is room. The odd kinds take turns at the rest of the rows.
std::vector<RankGroup> share_out_rows(const LiveView& view, size_t room) {
  std::map<Oddity, RankGroup> kinds;
  for (int rank = 0; rank < std::ssize(view.ranks); ++rank)
    kinds[view.figures[rank].oddity].push_back(rank);
  std::map<Oddity, size_t> extra;
  size_t spare = room - std::min(room, kinds.size());
  for (size_t before = 0; std::exchange(before, spare) != spare;) {
    for (const auto& [oddity, ranks] : kinds) {
      const bool may_grow = oddity != Oddity::none || view.ranks.size() <= room;
      if (spare == 0 || !may_grow || extra[oddity] + 1 == ranks.size()) continue;
      ++extra[oddity];
      --spare;
    }
  }
  std::vector<RankGroup> rows;
  for (const auto& [oddity, ranks] : kinds) {
    const size_t alone = extra[oddity];
    for (size_t i = 0; i < alone; ++i) rows.push_back({ranks[i]});
    rows.emplace_back(ranks.begin() + static_cast<ptrdiff_t>(alone), ranks.end());
  }
  rows.resize(std::min(rows.size(), room));
  return rows;
}

std::vector<ViewLine> table_of(const LiveView& view, size_t room) {
  const bool has_gpus = std::ranges::any_of(
      view.figures, [](const RankFigures& rank) { return rank.figures.gpu_percent.has_value(); });
  const std::vector<RankGroup> groups = share_out_rows(view, room);
  std::vector<std::vector<std::string>> rows = {
      {"RANK", "HOST", "PHASE  ",
       figure_cell({"CPU", "MEM", "GPU", "GMEM", "CALLS/S", "WAIT"}, has_gpus), "WHY ODD    ",
       "LAST CALL"}};
  for (const RankGroup& group : groups) rows.push_back(cells_of(view, group, has_gpus));
  std::vector<ViewLine> lines;
  for (std::string& text : aligned(rows)) lines.push_back({std::move(text)});
  lines.front().style = ViewLine::Style::header;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (view.figures[groups[i].front()].oddity != Oddity::none)
      lines[i + 1].style = ViewLine::Style::odd;
  }
  return lines;
}

std::vector<ViewLine> wrapped(const std::vector<std::string>& texts, size_t columns) {
  std::vector<ViewLine> lines;
  for (std::string_view text : texts) {
    for (size_t cut = 0; columns > 0 && text.size() > columns &&
                         (cut = text.rfind(' ', columns)) != std::string_view::npos;) {
      lines.push_back({std::string(text.substr(0, cut))});
      text.remove_prefix(cut + 1);
    }
    lines.push_back({std::string(text)});
  }
  return lines;
}

}  // namespace

LiveView ViewMaker::next(const Plan& plan, const Snapshot& snapshot, Duration now) {
  const RankStatuses& statuses = snapshot.statuses;
  const std::vector<Figures> figures = rates_.update(statuses, now);
  const std::optional<StallExplanation> holdup = lasting_holdup(plan, statuses);
  std::set<int> awaited;
  if (holdup) awaited.insert(holdup->culprits.begin(), holdup->culprits.end());

  LiveView view{.heading = job_heading(snapshot.job)};
  for (const Host& host : plan.nodes) view.hosts.push_back(host.name);
  std::vector<RankReading> readings;
  for (const auto& [number, rank] : statuses.ranks) {
    view.ranks.push_back({plan.ranks.node_of(number), phase_name(rank), call_name(rank)});
    RankReading& reading = readings.emplace_back(read_rank(rank, awaited.contains(number)));
    reading.program = static_cast<int>(program_of(plan.launch.programs, number));
    reading.figures = figures[number];
  }
  odd_ = find_odd_ranks(readings, std::move(odd_));
  for (size_t rank = 0; rank < odd_.size(); ++rank)
    view.figures.push_back({figures[rank], odd_[rank].oddity});

  if (!statuses.silent_nodes.empty())
    view.remarks.push_back("no answer from " + plan.name_nodes(statuses.silent_nodes));
  if (holdup) view.remarks.push_back(holdup->wait.as_status());
  if (const auto straggler = find_straggler(plan, statuses.calls))
    view.remarks.push_back(straggler->text);
  if (!snapshot.spawns.empty())
    view.remarks.emplace_back("there are spawned ranks too, which --status without --follow shows");
  for (std::string& remark : view.remarks) remark = harmless(remark);
  return view;
}

std::vector<ViewLine> draw_view(const LiveView& view, int rows, int columns) {
  const size_t height = std::max(rows, 3);
  std::vector<ViewLine> lines = wrapped(view.heading, std::max(columns, 0));
  std::vector<ViewLine> remarks = wrapped(view.remarks, std::max(columns, 0));
  lines.resize(std::min(lines.size(), std::max<size_t>(height / 4, 1)));
  remarks.resize(std::min(remarks.size(), height / 4));
  std::ranges::move(table_of(view, height - lines.size() - remarks.size() - 1),
                    std::back_inserter(lines));
  std::ranges::move(remarks, std::back_inserter(lines));
  return lines;
}

}  // namespace xrun
