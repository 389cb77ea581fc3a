// The ranks' last output and stacks. Equal ones are shown once: the culprit's first, then the
// rarest.
#pragma once

#include "launcher/report/shown_world.hpp"

namespace xrun {

// Each is empty if there is nothing to show.
Markup last_output(const ShownWorld& world);
Markup last_stacks(const ShownWorld& world);

// The last lines as a terminal would leave them, without colours.
std::string shown_tail(std::string_view output);

}  // namespace xrun
