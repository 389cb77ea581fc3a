#pragma once

#include <cstdlib>
#include <filesystem>

#include "common/os/shared_library.hpp"

namespace xrun::pmix {

// libpmix looks for its plug-ins where it was first installed, and some builds cannot start without
// them. If `function` lies in the copy that is bundled in lib/xrun, this points it to those there.
inline void use_bundled_plugins(const void* function) {
  const auto folder = std::filesystem::path(file_holding(function)).parent_path();
  if (folder.filename() != "xrun") return;
  setenv("PMIX_MCA_mca_base_component_path", (folder / "pmix").c_str(), 1);
}

}  // namespace xrun::pmix
