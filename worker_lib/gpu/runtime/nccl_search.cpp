#include "worker_lib/gpu/runtime/nccl_search.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <set>

#include "common/os/process.hpp"
#include "common/os/shared_library.hpp"
#include "common/text/text.hpp"

namespace xrun::worker::nccl {
namespace {

using Path = std::filesystem::path;

// Empty if there is no such file.
Path resolved(const Path& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored);
}

// In order of their names, which ranks on different hosts then agree on.
std::set<Path> entries_of(const Path& folder, std::string_view name_start) {
  std::set<Path> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(name_start)) found.insert(entry->path());
  }
  return found;
}

// From a file whose lines hold a key, a separator and a value.
std::string value_in(const Path& file, std::string_view key, char separator) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::string_view text = line;
    const size_t at = text.find(separator);
    if (at != std::string_view::npos && trim(text.substr(0, at)) == key)
      return std::string(trim(text.substr(at + 1)));
  }
  return "";
}

// As it was started: /proc/self/exe would lead out of a virtual environment.
std::optional<std::string> running_python(const Environment& environment) {
  std::string word;
  std::getline(std::ifstream("/proc/self/cmdline"), word, '\0');
  if (!Path(word).filename().string().starts_with("python")) return std::nullopt;
  return word.find('/') != std::string::npos ? word : find_in_path(word, environment);
}

std::optional<Path> agent_program() {
  for (int pid = getppid(); pid > 1;) {
    const Path process = fmt::format("/proc/{}", pid);
    if (Path program = resolved(process / "exe"); program.filename() == "xrun-agent")
      return program;
    pid = parse_int(value_in(process / "status", "PPid", ':'), 0, INT_MAX).value_or(0);
  }
  return std::nullopt;
}

// Collects the folders in which Python's packages are installed.
class PackageFolders {
 public:
  explicit PackageFolders(const Environment& environment) : environment_(environment) {}

  const std::vector<Path>& all() const { return folders_; }

  void add(const Path& folder) {
    const Path real = resolved(folder);
    if (!real.empty() && std::count(folders_.begin(), folders_.end(), real) == 0)
      folders_.push_back(real);
  }

  // In the order of Python's own search.
  void add_environment(const Path& prefix) {
    if (prefix.empty()) return;
    const Path config = prefix / "pyvenv.cfg";
    if (resolved(config).empty()) return add_installation(prefix);
    add_prefix(prefix);
    if (to_lower(value_in(config, "include-system-site-packages", '=')) == "true")
      add_installation(resolved(value_in(config, "home", '=')).parent_path());
  }

  // Of a file in an environment's bin/ or lib/. Outside a virtual environment, a link is followed.
  void add_environment_of(const std::optional<Path>& file) {
    if (!file) return;
    const Path prefix = resolved(file->parent_path()).parent_path();
    const bool is_virtual = !resolved(prefix / "pyvenv.cfg").empty();
    add_environment(is_virtual ? prefix : resolved(*file).parent_path().parent_path());
  }

  void add_folder_holding(Path file) {
    for (; file.has_relative_path(); file = file.parent_path()) {
      if (file.filename() == "site-packages" || file.filename() == "dist-packages")
        return add(file);
    }
  }

 private:
  std::string variable(std::string_view name) const {
    return lookup(environment_, name).value_or("");
  }

  void add_installation(const Path& prefix) {
    if (variable("PYTHONNOUSERSITE").empty()) {
      const std::string user_base = variable("PYTHONUSERBASE");
      add_prefix(user_base.empty() ? variable("HOME") + "/.local" : user_base);
    }
    add_prefix(prefix / "local");  // where the pip of Debian and Red Hat installs
    add_prefix(prefix);
  }

  void add_prefix(const Path& prefix) {
    for (const char* lib : {"lib", "lib64"}) {
      for (const Path& python : entries_of(prefix / lib, "python")) {
        add(python / "site-packages");
        add(python / "dist-packages");
      }
    }
  }

  const Environment& environment_;
  std::vector<Path> folders_;
};

std::vector<Path> package_folders(const Environment& environment) {
  PackageFolders folders(environment);
  const std::string python_path = lookup(environment, "PYTHONPATH").value_or("");
  for (const std::string_view entry : split(python_path, ':')) folders.add(entry);
  folders.add_environment_of(running_python(environment));
  // Extension modules show where else the program imports from.
  for (const std::string& library : loaded_libraries()) folders.add_folder_holding(library);

  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    folders.add_environment(lookup(environment, name).value_or(""));
  for (const char* name : {"python3", "python"})
    folders.add_environment_of(find_in_path(name, environment));

  // pip installs xrun's programs and libxrun into the environment's own bin/ and lib/.
  folders.add_environment_of(file_holding(reinterpret_cast<void*>(&find_wheels)));
  folders.add_environment_of(resolved("/proc/self/exe"));
  folders.add_environment_of(agent_program());
  return folders.all();
}

int cuda_major_in(const Path& packages) {
  constexpr std::string_view name_start = "nvidia_nccl_cu";
  const std::set<Path> records = entries_of(packages, name_start);
  // Two such wheels overwrite each other's library, and nothing says which came last.
  if (records.size() != 1) return 0;
  const std::string rest = records.begin()->filename().string().substr(name_start.size());
  return parse_int(split(rest, '-').front(), 0, INT_MAX).value_or(0);
}

}  // namespace

std::vector<Wheel> find_wheels(const Environment& environment) {
  std::vector<Wheel> wheels;
  for (const Path& packages : package_folders(environment)) {
    const Path library = packages / "nvidia/nccl/lib" / library_name;
    if (!resolved(library).empty()) wheels.push_back({library, cuda_major_in(packages)});
  }
  return wheels;
}

}  // namespace xrun::worker::nccl
