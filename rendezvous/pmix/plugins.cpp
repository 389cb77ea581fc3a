#include "rendezvous/pmix/plugins.hpp"

#include <cstdlib>
#include <filesystem>

#include "common/os/shared_library.hpp"

namespace xrun::pmix {

void use_bundled_plugins(const void* function) {
  const auto folder = std::filesystem::path(file_holding(function)).parent_path();
  if (folder.filename() != "xrun") return;
  setenv("PMIX_MCA_mca_base_component_path", (folder / "pmix").c_str(), 1);
}

}  // namespace xrun::pmix
