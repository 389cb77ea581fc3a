#pragma once

#include "launcher/plan/options.hpp"
#include "launcher/report/history.hpp"
#include "launcher/status/timeline.hpp"

namespace xrun {

// The page of --report-html. docs/report.md says what it shows.
std::string report_as_html(const Timeline& timeline, const History& history, const Options& options,
                           bool is_requeued = false);

}  // namespace xrun
