#pragma once

#include "common/os/environment.hpp"

namespace xrun::pmix {

// libpmix looks for its plug-ins where it was first installed, and some builds cannot start without
// them. If `function` lies in the copy that is bundled in lib/xrun, this points it to those there.
void use_bundled_plugins(const void* function);

// A container may hide the server's shared-memory store. libpmix then asks the server instead, but
// prints errors first unless it is told to.
void avoid_hidden_store(const Environment& environment);

}  // namespace xrun::pmix
