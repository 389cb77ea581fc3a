#include "launcher/status/live/rates.hpp"

#include <algorithm>

namespace xrun {

std::optional<double> Rates::Total::rate(std::optional<int64_t> value, Duration now) {
  if (!value) {
    risen_.clear();
    return std::nullopt;
  }
  const int64_t rise = std::max<int64_t>(*value - std::exchange(last_, *value), 0);
  risen_.emplace_back(now, risen_.empty() ? 0 : risen_.back().second + rise);
  while (risen_.size() > 2 && now - risen_[1].first >= window) risen_.erase(risen_.begin());
  const auto [then, before] = risen_.front();
  if (then == now) return std::nullopt;
  return static_cast<double>(risen_.back().second - before) /
         static_cast<double>((now - then).count());
}

std::vector<Figures> Rates::update(const RankStatuses& statuses, Duration now) {
  ranks_.resize(statuses.ranks.size());
  std::vector<Figures> all(statuses.ranks.size());
  for (const auto& [number, rank] : statuses.ranks) {
    Totals& totals = ranks_.at(number);
    Figures& figures = all.at(number);
    std::optional<int64_t> cpu_time;
    std::optional<int64_t> calls;
    std::optional<int64_t> waited;
    if (rank.state != '?') {
      cpu_time = rank.cpu_time.count();
      figures.memory_bytes = rank.memory_bytes;
    }
    if (rank.state != '?' && rank.meter) {
      calls = static_cast<int64_t>(rank.meter->calls);
      waited = rank.meter->waited.count();
    }
    if (rank.gpu_use) {
      figures.gpu_percent = rank.gpu_use->percent_busy;
      figures.gpu_memory_bytes = rank.gpu_use->memory_bytes;
    }
    if (const auto rate = totals.cpu.rate(cpu_time, now)) figures.cpu_percent = *rate * 100;
    if (const auto rate = totals.calls.rate(calls, now)) figures.calls_per_second = *rate * 1000;
    if (const auto rate = totals.waited.rate(waited, now))
      figures.waiting_share = std::min(*rate, 1.0);
  }
  return all;
}

}  // namespace xrun
