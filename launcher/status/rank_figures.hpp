// What --follow shows of a rank.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace xrun {

// Each is empty while it is unknown.
struct Figures {
  std::optional<double> cpu_percent;
  std::optional<double> memory_bytes;
  std::optional<double> gpu_percent;
  std::optional<double> gpu_memory_bytes;
  std::optional<double> calls_per_second;
  std::optional<double> waiting_share;
};

// Why a rank stands out, the gravest first.
enum class Oddity : uint8_t {
  failed,
  in_debugger,
  stopped,
  silent_host,
  awaited,
  other_phase,
  waits_less,
  waits_more,
  fewer_calls,
  more_calls,
  less_gpu,
  more_gpu,
  less_cpu,
  more_cpu,
  more_memory,
  less_memory,
  none,
};

// In the view and in JSON.
inline std::string_view oddity_name(Oddity oddity) {
  static constexpr std::string_view names[] = {
      "failed",     "in debugger", "stopped",     "silent host", "awaited",  "other phase",
      "waits less", "waits more",  "fewer calls", "more calls",  "less GPU", "more GPU",
      "less CPU",   "more CPU",    "more memory", "less memory", ""};
  static_assert(std::size(names) == static_cast<size_t>(Oddity::none) + 1);
  return names[static_cast<size_t>(oddity)];
}

struct RankFigures {
  Figures figures;
  Oddity oddity = Oddity::none;
};

}  // namespace xrun
