#pragma once

namespace xrun::pmix {

// libpmix looks for its plug-ins where it was first installed, and some builds cannot start without
// them. If `function` lies in the copy that is bundled in lib/xrun, this points it to those there.
void use_bundled_plugins(const void* function);

}  // namespace xrun::pmix
