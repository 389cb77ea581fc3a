#pragma once

#include "common/text/text.hpp"
#include "launcher/cli/command_line.hpp"
#include "launcher/plan/plan.hpp"

inline xrun::Options options_from(std::string_view line) {
  const auto words = xrun::split_words(line);
  return xrun::parse_options({words.begin(), words.end()});
}

// As if stdout and stderr were two pipes, wherever those of the tests go.
inline xrun::Plan plan_from(std::string_view line, const xrun::Environment& environment = {}) {
  const xrun::Options options = options_from(line);
  xrun::Plan plan = xrun::make_plan(options, environment);
  xrun::StreamSetup& streams = plan.launch.streams;
  streams.are_one = options.merge_stderr;
  streams.out_is_terminal = streams.err_is_terminal = false;
  return plan;
}
