#include "agent/process/rank_streams.hpp"

#include <cerrno>

#include "common/os/terminal.hpp"

namespace xrun {
namespace {

// A host has 4,096 terminals by default, and logins need some.
constexpr int most_ranks_with_terminals = 1024;

}  // namespace

void suit_variables_to_terminal(const StreamSetup& streams, Environment& environment) {
  if (!streams.has_terminal()) return;
  // A pager would wait for keys that never come.
  for (const char* name : {"PAGER", "GIT_PAGER"}) environment.try_emplace(name);
  for (auto& [name, value] : environment) {
    if (name == "PAGER" || name == "MANPAGER" || name.ends_with("_PAGER")) value = "cat";
  }
  // Where a shell has exported its size, programs would go by that, and miss a resize.
  const std::pair<std::string, int> sizes[] = {
      {"COLUMNS", streams.window.columns + streams.prefix_columns}, {"LINES", streams.window.rows}};
  for (const auto& [name, size] : sizes) {
    if (lookup(environment, name) == std::to_string(size)) environment.erase(name);
  }
}

OutputPlan plan_output(const Launch& launch, int rank, int local_rank, WindowSize window) {
  const StreamSetup& streams = launch.streams;
  const auto may_have_terminal = [&](const RankSet& hidden) {
    return local_rank < most_ranks_with_terminals && !streams.hides(rank) &&
           (launch.spawn > 0 || !hidden.contains(local_rank));
  };
  return {.are_one = streams.are_one,
          .out_is_terminal = streams.out_is_terminal && may_have_terminal(streams.hidden_out),
          .err_is_terminal = streams.err_is_terminal && may_have_terminal(streams.hidden_err),
          .window = window};
}

RankStreams::RankStreams(RankPlan& plan, const Fd& null) {
  if (plan.takes_input) {
    Pipe pipe = make_pipe();
    input_ = std::move(pipe.read_end);
    pipes_.input = std::move(pipe.write_end);
  }
  const OutputPlan& wanted = plan.output;
  output_ = open_output(wanted.out_is_terminal, wanted.window, pipes_.output);
  if (!wanted.are_one) errors_ = open_output(wanted.err_is_terminal, wanted.window, pipes_.errors);
  plan.process.input = input_ ? input_.get() : null.get();
  plan.process.output = output_.get();
  plan.process.errors = errors_ ? errors_.get() : output_.get();
}

Fd RankStreams::open_output(bool wants_terminal, WindowSize window, RankPipes::Output& ours) {
  std::optional<Pipe> terminal = wants_terminal ? make_output_terminal(window) : std::nullopt;
  if (wants_terminal && !terminal) pipes_.terminal_error = errno;
  ours.is_terminal = terminal.has_value();
  Pipe ends = terminal ? std::move(*terminal) : make_pipe();
  ours.fd = std::move(ends.read_end);
  return std::move(ends.write_end);
}

}  // namespace xrun
