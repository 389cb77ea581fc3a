#pragma once

#include "common/text/text.hpp"
#include "launcher/cli/command_line.hpp"
#include "launcher/plan/plan.hpp"

inline xrun::Options options_from(std::string_view line) {
  const auto words = xrun::split_words(line);
  return xrun::parse_options({words.begin(), words.end()});
}

inline xrun::Plan plan_from(std::string_view line, const xrun::Environment& environment = {}) {
  return xrun::make_plan(options_from(line), environment);
}
