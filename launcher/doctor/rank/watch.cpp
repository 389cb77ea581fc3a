#include "launcher/doctor/rank/watch.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "agent/frontends/frameworks/hooks/program_check.h"
#include "common/os/process.hpp"
#include "launcher/doctor/rank/mpi_abi.h"
#include "launcher/doctor/rank/output.hpp"
#include "launcher/doctor/rank/program.hpp"
#include "launcher/doctor/rank/python_libraries.hpp"

namespace xrun::doctor {
namespace {

using WatchKind = WatchFact::Kind;

std::optional<std::string> missing_hook_library() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with("/libxrun_hooks.so")) continue;
    const std::filesystem::path hooks = line.substr(line.find('/'));
    if (is_regular_file(hooks.parent_path() / "libxrun_watch.so")) return std::nullopt;
    return "libxrun_watch.so";
  }
  return "libxrun_hooks.so";
}

bool takes_hooks(const std::string& path) {
  struct stat loader {};
  return stat(loader_of("/proc/self/exe").value_or("").c_str(), &loader) == 0 &&
         check_program(AT_FDCWD, path.c_str(), nullptr, file_id(&loader)).takes_hooks;
}

bool is_container_runtime(const std::filesystem::path& path) {
  constexpr std::string_view names[] = {"apptainer", "bwrap",      "ch-run",     "docker",
                                        "enroot",    "podman",     "podman-hpc", "sarus",
                                        "shifter",   "singularity"};
  return std::ranges::count(names, path.filename().native()) > 0;
}

// By texts that outlive stripping: MPICH's name for the world, and a message of Open MPI's.
bool holds_an_mpi(const std::string& path) {
  // The null rules out OMPI_COMM_WORLD_RANK, which many programs read.
  constexpr std::string_view marks[] = {{"MPI_COMM_WORLD", sizeof "MPI_COMM_WORLD"},
                                        "mca_coll_base_comm_select("};
  constexpr size_t most_bytes = 256 << 20;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const size_t size = std::min<size_t>(std::filesystem::file_size(path), most_bytes);
  void* const bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (bytes == MAP_FAILED) return false;
  const bool is_found = std::ranges::any_of(marks, [&](std::string_view mark) {
    return memmem(bytes, size, mark.data(), mark.size()) != nullptr;
  });
  munmap(bytes, size);
  return is_found;
}

}  // namespace

void WatchProbe::pass_through(const std::string& name, const std::string& path) {
  name_ = name;
  path_ = path;
  if (!loses_hooks_ && !takes_hooks(path)) loses_hooks_ = name;
}

void WatchProbe::end_at_program(const Environment& environment) {
  if (!has_hooks(environment)) return;
  if (is_container_runtime(path_)) return tell(WatchKind::container);
  if (const auto first_line = script_line_of(path_)) return probe_script(*first_line, environment);
  probe_elf(environment);
}

void WatchProbe::end_at_interpreter(const Syntax& syntax, const std::optional<CommandLine>& line,
                                    const Environment& environment) {
  if (!has_hooks(environment)) return;
  if (syntax.kind != Syntax::Kind::python || !line) return tell_unseen();
  probe_python(path_, *line, environment);
}

void WatchProbe::tell(WatchKind kind, const std::string& library, const std::string& text) {
  emit(WatchFact{kind, name_, library, text});
  has_told_ = true;
}

void WatchProbe::tell_unseen() {
  loses_hooks_ ? tell(WatchKind::cannot_load_hooks, "", *loses_hooks_) : tell(WatchKind::unseen);
}

bool WatchProbe::has_hooks(const Environment& environment) {
  if (lookup(environment, "XRUN_OPT_HOOKS") == "0") {
    tell(WatchKind::turned_off);
  } else if (const auto file = missing_hook_library()) {
    tell(WatchKind::missing_file, "", *file);
  }
  return !has_told_;
}

void WatchProbe::probe_elf(const Environment& environment) {
  std::map<std::string, std::string> libraries;
  if (loader_of(path_)) libraries = libraries_of(path_, environment);
  // It cannot start, which is told elsewhere.
  if (std::ranges::any_of(libraries, [](const auto& each) { return each.second.empty(); })) return;
  probe_mpi(libraries);
  if (!has_told_ && holds_an_mpi(path_)) tell(WatchKind::static_mpi, "MPI");
  for (const auto& [library, file] : libraries) {
    if (library.starts_with("libxrun.")) tell(WatchKind::watched, "libxrun");
  }
  if (!has_told_) tell_unseen();
}

void WatchProbe::probe_mpi(const std::map<std::string, std::string>& libraries) {
  for (const auto& [library, path] : libraries) {
    if (!library.starts_with("libmpi")) continue;
    const MpiAbi found = find_mpi_abi(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
    if (found == no_mpi) continue;
    const std::string mpi = "MPI (" + library + ")";
    if (found == unknown_mpi_abi) {
      tell(WatchKind::unknown_mpi, mpi);
    } else if (loses_hooks_) {
      tell(WatchKind::cannot_load_hooks, mpi, *loses_hooks_);
    } else {
      tell(WatchKind::watched, mpi);
    }
  }
}

// Only a Python script is seen into, since its interpreter says what there is to watch.
void WatchProbe::probe_script(std::span<const std::string> first_line,
                              const Environment& environment) {
  if (first_line.size() > 1 && first_line[0].ends_with("/env"))
    first_line = first_line.subspan(first_line[1] == "-S" ? 2 : 1);
  const Syntax* syntax = first_line.empty() ? nullptr : syntax_of(first_line[0]);
  if (syntax == nullptr || syntax->kind != Syntax::Kind::python) return tell_unseen();
  const std::optional<CommandLine> line = parse_command_line(*syntax, first_line.subspan(1));
  line ? probe_python(first_line[0], *line, environment) : tell_unseen();
}

void WatchProbe::probe_python(const std::string& interpreter, const CommandLine& line,
                              const Environment& environment) {
  const auto found = find_python_libraries(interpreter, line, environment, python_limit_);
  if (!found) return tell_unseen();
  if (found->isolating_flag) {
    tell(WatchKind::isolated_python, "", *found->isolating_flag);
  } else if (!found->is_hooked) {
    tell(WatchKind::unhooked_python);
  }
  if (found->pytorch && found->pytorch_obstacle) {
    tell(WatchKind::partly, *found->pytorch, *found->pytorch_obstacle);
  } else if (found->pytorch) {
    tell(WatchKind::watched, *found->pytorch);
  } else if (found->has_pytorch) {
    tell(WatchKind::unseen, "PyTorch");
  }
  for (const std::string& library : found->watched) tell(WatchKind::watched, library);
  for (const std::string& file : found->mpi_extensions) probe_mpi(libraries_of(file, environment));
  for (const std::string& library : found->unwatched) tell(WatchKind::only_by_stacks, library);
  if (!has_told_) tell(WatchKind::nothing_to_watch);
}

}  // namespace xrun::doctor
