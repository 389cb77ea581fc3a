#include "rendezvous/pmix/plugins.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "common/os/shared_library.hpp"

namespace xrun::pmix {

void use_bundled_plugins(const void* function) {
  const auto folder = std::filesystem::path(file_holding(function)).parent_path();
  if (folder.filename() != "xrun") return;
  setenv("PMIX_MCA_mca_base_component_path", (folder / "pmix").c_str(), 1);
}

void avoid_hidden_store(const Environment& environment) {
  const std::optional<std::string> store = lookup(environment, "PMIX_DSTORE_ESH_BASE_PATH");
  if (store && access(store->c_str(), F_OK) != 0) setenv("PMIX_MCA_gds", "hash", 0);
}

}  // namespace xrun::pmix
