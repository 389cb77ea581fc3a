#include "rendezvous/pmix/library.hpp"

#include "common/error.hpp"
#include "common/os/shared_library.hpp"
#include "common/text/text.hpp"
#include "rendezvous/pmix/plugins.hpp"

namespace xrun::pmix {
namespace {

constexpr int oldest_version = 3;
constexpr std::string_view path_variable = "XRUN_OPT_PMIX_LIBRARY";

SharedLibrary load(const Environment& environment) {
  if (const auto loaded = SharedLibrary::find_loaded("PMIx_Init")) return *loaded;
  const std::string path = lookup(environment, path_variable).value_or("");
  try {
    return SharedLibrary::open(path.empty() ? "libpmix.so.2" : path);
  } catch (const Error& error) {
    fail(
        "the launcher offers PMIx, but the PMIx library is missing ({}); install it, give its "
        "path in {}, or start the program with xrun",
        error.what(), path_variable);
  }
}

// "4.2.2" from "OpenPMIx 4.2.2 (PMIx Standard: 4.2, ...)", and likewise from "2.2.3".
std::string version_of(const SharedLibrary& library) {
  decltype(PMIx_Get_version)* get_version = nullptr;
  const char* text = library.find("PMIx_Get_version", get_version) ? get_version() : nullptr;
  for (const std::string_view word : split_words(text != nullptr ? text : "")) {
    if (parse_int(word.substr(0, 1), 0, 9)) return std::string(word);
  }
  return "unknown";
}

}  // namespace

Library Library::open(const Environment& environment) {
  const SharedLibrary file = load(environment);
  Library library;
  if (!file.find("PMIx_Init", library.init)) fail("{} names no PMIx library", path_variable);
  const std::string version = version_of(file);
  library.description =
      fmt::format("{}, version {}", file_holding(reinterpret_cast<void*>(library.init)), version);
  const bool is_complete =
      file.find("PMIx_Finalize", library.finalize) && file.find("PMIx_Abort", library.abort) &&
      file.find("PMIx_Initialized", library.is_initialized) && file.find("PMIx_Put", library.put) &&
      file.find("PMIx_Commit", library.commit) && file.find("PMIx_Get_nb", library.get_nb) &&
      file.find("PMIx_Error_string", library.error_string);
  library.major_version = parse_int(split(version, '.').front(), 0, 999).value_or(oldest_version);
  if (library.major_version < oldest_version || !is_complete) {
    fail(
        "the PMIx library is too old ({}); give the path of version {} or later in {}, or start "
        "the program with xrun",
        library.description, oldest_version, path_variable);
  }
  use_bundled_plugins(reinterpret_cast<void*>(library.init));
  avoid_hidden_store(environment);
  return library;
}

}  // namespace xrun::pmix
