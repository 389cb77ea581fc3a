#include "launcher/plan/stream_plan.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/limits.hpp"
#include "common/os/terminal.hpp"

namespace xrun {
namespace {

constexpr int timestamp_columns = sizeof "2026-01-31T09:30:05.123";

RankSet hidden_local_ranks(const TorchrunLogs& logs, Stream stream) {
  std::set<int> named = logs.shown_local_ranks;
  for (const StreamChoice* choice : {&logs.redirects, &logs.tee}) {
    for (const auto& [local_rank, streams] : choice->by_local_rank) named.insert(local_rank);
  }
  constexpr int any_other = -1;
  const bool shows_others = logs.shows(any_other, stream);
  RankSet exceptions;
  for (const int local_rank : named) {
    if (logs.shows(local_rank, stream) != shows_others) exceptions.add(local_rank);
  }
  return shows_others ? exceptions : RankSet::all(max_ranks).without(exceptions);
}

// Of the last rank, whose numbers are the longest.
int prefix_columns(const Options& options, const Plan& plan) {
  const int own_last = plan.ranks.size() - 1;
  const int64_t xruns = options.torchrun.join ? options.torchrun.join->nodes.most : 1;
  const int last = static_cast<int>(std::min<int64_t>(xruns * plan.ranks.size(), max_ranks)) - 1;
  std::string prefix = options.tag_output ? fmt::format("[{}] ", last) : "";
  if (!options.torchrun.logs.tee.is_empty()) {
    const auto length = [](const Host& host) { return host.name.size(); };
    prefix +=
        options.torchrun.logs.prefix_of(last, plan.ranks.local_rank(own_last),
                                        std::ranges::max_element(plan.nodes, {}, length)->name);
  }
  return static_cast<int>(prefix.size()) + (options.timestamp_output ? timestamp_columns : 0);
}

}  // namespace

StreamSetup plan_streams(const Options& options, const Plan& plan) {
  const TorchrunLogs& logs = options.torchrun.logs;
  const bool has_a_file_for_each =
      options.output_directory || !logs.redirects.is_empty() || !logs.tee.is_empty();
  StreamSetup streams{
      .are_one = options.merge_stderr ||
                 (!has_a_file_for_each && are_one_file(STDOUT_FILENO, STDERR_FILENO)),
      .out_is_terminal = can_draw_on(STDOUT_FILENO)};
  streams.err_is_terminal = streams.are_one ? streams.out_is_terminal : can_draw_on(STDERR_FILENO);
  if (!streams.has_terminal()) return streams;
  streams.prefix_columns = prefix_columns(options, plan);
  streams.window = window_for_ranks(streams);
  streams.hidden_out = hidden_local_ranks(logs, Stream::out);
  streams.hidden_err = hidden_local_ranks(logs, Stream::err);
  return streams;
}

WindowSize window_for_ranks(const StreamSetup& streams) {
  WindowSize window = window_of(streams.out_is_terminal ? STDOUT_FILENO : STDERR_FILENO);
  window.columns = std::max(window.columns - streams.prefix_columns, 1);
  return window;
}

}  // namespace xrun
