#include "launcher/status/live/odd_ranks.hpp"

#include <algorithm>
#include <map>

namespace xrun {
namespace {

// A figure is odd if it is further from the median than each of three margins.
struct OddityRule {
  Figure figure;
  double margin;
  double share_of_median;
  Oddity below, above;
};
constexpr double usual_distances = 5;
constexpr double share_of_margin_to_stay = 0.6;
constexpr OddityRule oddity_rules[] = {
    {&Figures::waiting_share, 0.15, 0, Oddity::waits_less, Oddity::waits_more},
    {&Figures::calls_per_second, 1, 0.4, Oddity::fewer_calls, Oddity::more_calls},
    {&Figures::gpu_percent, 35, 0, Oddity::less_gpu, Oddity::more_gpu},
    {&Figures::cpu_percent, 30, 0.4, Oddity::less_cpu, Oddity::more_cpu},
    {&Figures::memory_bytes, 128 << 20, 0.3, Oddity::less_memory, Oddity::more_memory}};

std::vector<double> sorted_values(const std::vector<const Figures*>& ranks, Figure figure) {
  std::vector<double> values;
  for (const Figures* rank : ranks) {
    if (const std::optional<double>& value = rank->*figure) values.push_back(*value);
  }
  std::ranges::sort(values);
  return values;
}

// Where most ranks are, in one figure. With an even number of them there are two medians.
struct UsualRange {
  double low = 0;
  double high = 0;
  double margin = 0;
};

UsualRange usual_range(std::vector<double> values, const OddityRule& rule) {
  UsualRange usual{values[(values.size() - 1) / 2], values[values.size() / 2]};
  // If half of the ranks wait and half do not, it is those that do not who are slow.
  if (rule.below == Oddity::waits_less) usual.low = usual.high;
  for (double& value : values) value = std::max({usual.low - value, value - usual.high, 0.0});
  std::ranges::sort(values);
  usual.margin = std::max({rule.margin, rule.share_of_median * usual.low,
                           usual_distances * values[(values.size() - 1) / 2]});
  return usual;
}

// What is usual among the ranks of one program.
class ProgramNorms {
 public:
  explicit ProgramNorms(const std::vector<const RankReading*>& ranks) {
    std::map<RankPhase, size_t> counts;
    size_t heard = 0;
    std::vector<const Figures*> figures;
    for (const RankReading* rank : ranks) {
      if (rank->plain_oddity == Oddity::silent_host) continue;
      ++counts[rank->phase];
      ++heard;
      figures.push_back(&rank->figures);
    }
    for (const auto& [phase, count] : counts) {
      if (2 * count > heard) usual_phase_ = phase;
    }
    for (const OddityRule& rule : oddity_rules) {
      std::vector<double> values = sorted_values(figures, rule.figure);
      if (!values.empty()) ranges_.emplace_back(&rule, usual_range(std::move(values), rule));
    }
  }

  Oddity compare(const RankReading& rank, Oddity so_far) const {
    if (rank.plain_oddity != Oddity::none) return rank.plain_oddity;
    if (usual_phase_ && rank.phase != *usual_phase_) return Oddity::other_phase;
    for (const auto& [rule, usual] : ranges_) {
      const std::optional<double>& value = rank.figures.*rule->figure;
      if (!value) continue;
      const Oddity side = *value < usual.low ? rule->below : rule->above;
      const double margin = usual.margin * (side == so_far ? share_of_margin_to_stay : 1);
      if (*value < usual.low - margin || *value > usual.high + margin) return side;
    }
    return Oddity::none;
  }

 private:
  std::optional<RankPhase> usual_phase_;
  std::vector<std::pair<const OddityRule*, UsualRange>> ranges_;
};

bool is_beyond_doubt(Oddity oddity) { return oddity < Oddity::awaited; }

Oddity plain_oddity_of(const RankStatus& rank, bool is_awaited) {
  if (rank.end && rank.end->shell_status() != 0) return Oddity::failed;
  if (rank.is_in_debugger) return Oddity::in_debugger;
  if (rank.is_stopped()) return Oddity::stopped;
  if (rank.phase == RankPhase::unknown) return Oddity::silent_host;
  return is_awaited ? Oddity::awaited : Oddity::none;
}

}  // namespace

RankReading read_rank(const RankStatus& rank, bool is_awaited) {
  return {rank.phase == RankPhase::in_fence ? RankPhase::joined : rank.phase,
          plain_oddity_of(rank, is_awaited)};
}

std::vector<OddRank> find_odd_ranks(const std::vector<RankReading>& ranks,
                                    std::vector<OddRank> before) {
  std::map<int, std::vector<const RankReading*>> by_program;
  for (const RankReading& rank : ranks) by_program[rank.program].push_back(&rank);
  before.resize(ranks.size());
  for (const auto& [program, members] : by_program) {
    const ProgramNorms norms(members);
    for (const RankReading* rank : members) {
      OddRank& odd = before[rank - ranks.data()];
      const Oddity seen = norms.compare(*rank, odd.oddity);
      if (odd.is_in_doubt || is_beyond_doubt(seen) || is_beyond_doubt(odd.oddity))
        odd.oddity = seen;
      odd.is_in_doubt = seen != odd.oddity;
    }
  }
  return before;
}

std::optional<double> median_of(const std::vector<const Figures*>& ranks, Figure figure) {
  const std::vector<double> values = sorted_values(ranks, figure);
  return values.empty() ? std::nullopt : std::optional(values[values.size() / 2]);
}

}  // namespace xrun
