#pragma once

#include "agent/frontends/front_end.hpp"

namespace xrun {

void add_framework_front_ends(const FrontEnd::Context& context, FrontEnds& front_ends);

}  // namespace xrun
