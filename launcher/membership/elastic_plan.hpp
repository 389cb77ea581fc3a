// The first plan of a job that has spares or may grow.
#pragma once

#include "launcher/plan/plan.hpp"

namespace xrun {

// As make_plan, but it sets the spares aside, and gives a job that may grow all the ranks that fit.
// With a discovery script it blocks until that lists enough hosts.
Plan make_elastic_plan(const Options& options, const Environment& environment,
                       const UnitSurvey& survey = nullptr);

// The same hosts, each with as many slots as a job that grows would use there.
std::vector<Host> with_usable_slots(std::vector<Host> hosts, const Options& options);

// The plan by which the agents are started. Its nodes include the spares, and each has as many
// ranks as it may ever get, so that its GPUs and ports are checked for those.
Plan plan_at_capacity(const Plan& plan, const Options& options);

}  // namespace xrun
