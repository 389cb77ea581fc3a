#include "agent/frontends/frameworks/rank_hooks.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "agent/frontends/frameworks/hooks/program_check.h"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

std::filesystem::path find_hooks_folder() {
  std::error_code ignored;
  const std::filesystem::path agent = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return (agent.parent_path() / XRUN_HOOKS_FROM_BIN).lexically_normal();
}

void append_to_list(std::string& list, std::string_view entry) {
  if (!list.empty() && !entry.empty()) list += ':';
  list += entry;
}

// If it is missing, the dynamic linker says so and goes on.
void preload_for_good(const std::filesystem::path& library, Environment& environment) {
  // A space would split an entry of LD_PRELOAD, but not one of the search path.
  const bool has_space = library.native().find(' ') != std::string::npos;
  if (has_space) append_to_list(environment["LD_LIBRARY_PATH"], library.parent_path().native());
  append_to_list(environment["LD_PRELOAD"], (has_space ? library.filename() : library).native());
}

void put_first_in_python_path(const std::string& folder, Environment& environment) {
  if (folder.find(':') != std::string::npos) return;
  std::string& path = environment["PYTHONPATH"];
  if (split(path, ':').front() == folder) return;  // an outer xrun's
  path = path.empty() ? folder : folder + ":" + path;
}

// libxrun_hooks.so, as hooks/settings.h describes it.
class HooksLibrary {
 public:
  // Nothing if it is missing. It stays open for as long as the agent lives.
  static const std::optional<HooksLibrary>& in(const std::filesystem::path& folder) {
    static const std::string path = folder / "libxrun_hooks.so";
    static const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    static const std::optional<HooksLibrary> library = identify(path, file);
    return library;
  }

  ProgramCheck check(const ProcessSpec& process) const {
    const Fd directory(open(process.directory.c_str(), O_PATH | O_CLOEXEC));
    return check_program(directory.get(), process.argv.front().c_str(),
                         search_path_of(process).c_str(), settings_.loader);
  }

  void preload(const FrameworkSetup& setup, const ProgramCheck& program,
               Environment& environment) const {
    HookSettings settings = settings_;
    settings.line_buffer = setup.line_buffer;
    settings.mend_own_name = setup.own_name == OwnName::proved_if_loopback;
    std::string& handed_over = environment[HOOKS_VARIABLE];
    handed_over.resize(hook_settings_letters);
    write_hook_settings(&settings, handed_over.data());
    if (const auto users = lookup(environment, "LD_PRELOAD")) handed_over += "LD_PRELOAD=" + *users;
    std::string& preloaded = environment["LD_PRELOAD"];
    append_to_list(preloaded, program.sanitizer);
    append_to_list(preloaded, path_);
  }

 private:
  static std::optional<HooksLibrary> identify(const std::string& path, const Fd& file) {
    Dl_info own_loader{};
    struct stat loader {};
    struct stat library {};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &own_loader) == 0 ||
        stat(own_loader.dli_fname, &loader) != 0 || fstat(file.get(), &library) != 0) {
      return std::nullopt;
    }
    HooksLibrary found;
    found.settings_.loader = file_id(&loader);
    found.settings_.library = file_id(&library);
    // LD_PRELOAD splits at the first two, and expands the third.
    const bool fits =
        path.find_first_of(" :$") == std::string::npos && path.size() < hook_library_path_bytes;
    found.path_ = fits ? path : fmt::format("/proc/{}/fd/{}", getpid(), file.get());
    // /proc may belong to another PID namespace.
    const bool leads_there = fits || (stat(found.path_.c_str(), &library) == 0 &&
                                      is_file_id_of(found.settings_.library, &library));
    return leads_there ? std::optional(found) : std::nullopt;
  }

  // Where spawn() looks.
  static std::string search_path_of(const ProcessSpec& process) {
    return lookup(process.environment, "PATH").value_or("/usr/local/bin:/usr/bin:/bin") + ":.";
  }

  std::string path_;
  HookSettings settings_{};
};

void preload_where_possible(const HooksLibrary& library, const Launch& launch,
                            std::vector<RankPlan>& plans) {
  std::map<int, ProgramCheck> checks;
  for (RankPlan& plan : plans) {
    const auto [check, is_new] = checks.try_emplace(program_of(launch.programs, plan.rank));
    if (is_new) check->second = library.check(plan.process);
    if (!check->second.takes_hooks) continue;
    library.preload(launch.frameworks, check->second, plan.process.environment);
  }
}

void hand_out_hooks(const std::filesystem::path& folder, const Launch& launch,
                    std::vector<RankPlan>& plans) {
  for (RankPlan& plan : plans) {
    Environment& environment = plan.process.environment;
    put_first_in_python_path(folder / "python", environment);
    if (launch.frameworks.own_name == OwnName::proved) {
      preload_for_good(folder / "libxrun_own_name.so", environment);
    }
  }
  if (const auto& library = HooksLibrary::in(folder))
    preload_where_possible(*library, launch, plans);
}

std::string switch_that_is_off(const Environment& environment) {
  for (const std::string name : {"XRUN_OPT_HOOKS", "XRUN_OPT_WATCH"}) {
    if (lookup(environment, name) == "0") return name + "=0";
  }
  return "--no-watch";
}

// One that is not there gets an error of its own.
bool can_start(const ProcessSpec& process) {
  const std::string& name = process.argv.front();
  return access((std::filesystem::path(process.directory) / name).c_str(), X_OK) == 0 ||
         (name.find('/') == std::string::npos && find_in_path(name, process.environment));
}

// With which Python skips sitecustomize.py. It may stand behind a wrapper, such as numactl.
std::optional<char> isolating_python_flag(const std::vector<std::string>& argv) {
  auto word = std::ranges::find_if(argv, [](std::string_view path) {
    return path.substr(path.rfind('/') + 1).starts_with("python");
  });
  while (word != argv.end() && ++word != argv.end() && word->starts_with('-')) {
    if (*word == "-" || word->starts_with("--")) break;
    const size_t place = word->find_first_of("IEScmWX");
    if (place == std::string::npos) continue;
    const char letter = (*word)[place];
    if (letter == 'c' || letter == 'm') break;
    if (letter != 'W' && letter != 'X') return letter;
    if (place + 1 == word->size()) ++word;  // its value
  }
  return std::nullopt;
}

std::set<std::string> find_obstacles(const std::filesystem::path& folder, const Launch& launch,
                                     const std::vector<RankPlan>& plans) {
  if (!launch.frameworks.watch) {
    return {"not watching any calls: turned off by " +
            switch_that_is_off(plans.front().process.environment)};
  }
  std::set<std::string> obstacles;
  const auto need = [&](const char* calls, const char* file) {
    const std::string path = folder / file;
    if (access(path.c_str(), R_OK) != 0)
      obstacles.insert(fmt::format("not watching {}: {} is missing", calls, path));
  };
  need("any calls", "libxrun_watch.so");
  if (!obstacles.empty()) return obstacles;
  need("MPI", "libxrun_hooks.so");
  need("PyTorch or Horovod", "python/sitecustomize.py");
  for (const RankPlan& plan : plans) {
    const ProcessSpec& process = plan.process;
    if (HooksLibrary::in(folder) && !process.environment.contains(HOOKS_VARIABLE) &&
        can_start(process)) {
      obstacles.insert(fmt::format(
          "not watching MPI: {} cannot load xrun's hooks, since it is static, 32-bit or "
          "built for another C library",
          quote(process.argv.front())));
    }
    if (const auto flag = isolating_python_flag(process.argv)) {
      obstacles.insert(fmt::format(
          "not watching PyTorch or Horovod: with -{}, Python skips xrun's hook", *flag));
    }
  }
  return obstacles;
}

}  // namespace

std::vector<std::string> add_hooks(const Launch& launch, std::vector<RankPlan>& plans) {
  const std::filesystem::path folder = find_hooks_folder();
  if (launch.frameworks.watch) hand_out_hooks(folder, launch, plans);
  if (!launch.verbose || plans.empty()) return {};
  const std::set<std::string> obstacles = find_obstacles(folder, launch, plans);
  return {obstacles.begin(), obstacles.end()};
}

std::optional<std::string> add_fork_server_hooks(const std::vector<std::string>& flags,
                                                 ProcessSpec& process) {
  if (const auto flag = isolating_python_flag(flags))
    return fmt::format("with -{}, Python skips xrun's hook", *flag);
  const std::filesystem::path folder = find_hooks_folder();
  if (folder.native().find(':') != std::string::npos)
    return fmt::format("PYTHONPATH cannot hold {}", folder.native());
  for (const char* file : {"libxrun_hooks.so", "libxrun_preload.so", "python/sitecustomize.py"}) {
    if (access((folder / file).c_str(), R_OK) != 0) return (folder / file).native() + " is missing";
  }
  const std::optional<HooksLibrary>& hooks = HooksLibrary::in(folder);
  const ProgramCheck program = hooks ? hooks->check(process) : ProgramCheck{};
  if (!program.takes_hooks) {
    return fmt::format("{} is static, 32-bit or built for another C library",
                       quote(process.argv.front()));
  }
  Environment& environment = process.environment;
  put_first_in_python_path(folder / "python", environment);
  // It goes in as if it were the user's, so that it lasts through the exec of a shim.
  const auto handed_over = environment.find(HOOKS_VARIABLE);
  const bool is_hooked = handed_over != environment.end();
  std::string& list = environment["LD_PRELOAD"];
  const std::string last = is_hooked ? list.substr(list.rfind(':') + 1) : "";
  if (is_hooked) list.resize(list.size() - std::min(list.size(), last.size() + 1));
  if (!is_hooked) append_to_list(list, program.sanitizer);
  preload_for_good(folder / "libxrun_preload.so", environment);
  if (is_hooked)
    handed_over->second.replace(hook_settings_letters, std::string::npos, "LD_PRELOAD=" + list);
  append_to_list(list, last);
  return std::nullopt;
}

}  // namespace xrun
