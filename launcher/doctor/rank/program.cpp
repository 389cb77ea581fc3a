#include "launcher/doctor/rank/program.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include <cstring>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/rank/output.hpp"

namespace xrun::doctor {
namespace {

std::string read_part(const std::string& path, off_t offset, size_t most) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes(most, '\0');
  const ssize_t size = file ? pread(file.get(), bytes.data(), most, offset) : -1;
  if (size < 0) fail_with_errno("cannot read " + path);
  bytes.resize(size);
  return bytes;
}

template <typename Record>
Record read_record(const std::string& path, off_t offset) {
  Record record{};
  read_part(path, offset, sizeof record).copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

// Links are followed, except that of a virtual environment's Python: its place picks its packages.
std::string identifying_path(const std::string& path) {
  const size_t name = path.rfind('/') + 1;
  const std::string folder = real_path(path.substr(0, name) + ".");
  const bool in_venv = is_regular_file(folder + "/../pyvenv.cfg");
  return in_venv ? folder + "/" + path.substr(name) : real_path(path);
}

// The loader is ours, since the program's own might ignore the variable and run it.
std::string trace_libraries(const std::string& path, Environment environment) {
  environment["LD_TRACE_LOADED_OBJECTS"] = "1";
  Pipe pipe = make_pipe();
  const pid_t pid = spawn({.argv = {loader_of("/proc/self/exe").value_or("ld.so"), path},
                           .environment = std::move(environment),
                           .output = pipe.write_end.get(),
                           .errors = pipe.write_end.get(),
                           .parent_death_signal = SIGKILL});
  pipe.write_end.reset();
  std::string trace;
  char buffer[4096];
  while (const size_t size =
             read_available(pipe.read_end.get(), buffer, sizeof buffer).value_or(0)) {
    trace.append(buffer, size);
  }
  int status = 0;
  waitpid(pid, &status, 0);
  if (status != 0 && trace.find("not found") == std::string::npos) {
    fail("the loader {}: {}", ProcessEnd::from_wait_status(status).describe(), trim(trace));
  }
  return trace;
}

bool is_mpi_or_cuda(std::string_view library) {
  constexpr std::string_view prefixes[] = {
      "libmpi.",  "libmpi_",   "libmpich",  "libmpicxx", "libmpifort", "libpmi",
      "libucp.",  "libfabric", "libxrun.",  "libcuda",   "libcublas",  "libcudnn",
      "libcufft", "libcurand", "libcusolv", "libcuspar", "libnccl",    "libnv"};
  return std::ranges::any_of(prefixes, [&](auto prefix) { return library.starts_with(prefix); });
}

std::map<std::string, std::string> libraries_in(std::string_view trace) {
  std::map<std::string, std::string> files;
  for (const std::string_view raw : split(trace, '\n')) {
    const std::string_view line = trim(raw);
    const size_t arrow = line.find(" => ");
    if (arrow == std::string::npos) continue;
    const std::string_view place = line.substr(arrow + 4);
    files.emplace(line.substr(0, arrow),
                  place == "not found" ? "" : place.substr(0, place.rfind(" (0x")));
  }
  return files;
}

void probe_links(const std::string& name, const std::string& path, const Environment& environment) {
  const std::string trace = trace_libraries(path, environment);
  for (const std::string_view line : split(trace, '\n')) {
    // "./train: /lib/libc.so.6: version `GLIBC_2.38' not found (required by ./train)"
    if (line.find("' not found") != std::string::npos && line.find("weak v") == std::string::npos)
      emit(ProgramFact{ProgramFact::Kind::library_too_old, name,
                       std::string(line.substr(line.find(": ") + 2))});
  }
  for (const auto& [library, file] : libraries_in(trace)) {
    if (file.empty()) {
      emit(ProgramFact{ProgramFact::Kind::library_missing, name, "", library});
    } else if (is_mpi_or_cuda(library)) {
      emit(ProgramFact{ProgramFact::Kind::link, name, describe_file(file), library});
    }
  }
}

}  // namespace

std::optional<std::string> loader_of(const std::string& path) {
  const auto header = read_record<ElfW(Ehdr)>(path, 0);
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_record<ElfW(Phdr)>(path, header.e_phoff + i * sizeof(ElfW(Phdr)));
    if (segment.p_type != PT_INTERP) continue;
    const std::string bytes = read_part(path, segment.p_offset, PATH_MAX);
    return bytes.substr(0, bytes.find('\0'));
  }
  return std::nullopt;
}

std::optional<std::vector<std::string>> script_line_of(const std::string& path) {
  const std::string head = read_part(path, 0, 256);
  if (head.starts_with(ELFMAG)) return std::nullopt;
  const std::string line = head.starts_with("#!") ? head.substr(2, head.find('\n') - 2) : "";
  const std::vector<std::string_view> words = split_words(line);
  return std::vector<std::string>(words.begin(), words.end());
}

std::map<std::string, std::string> libraries_of(const std::string& path,
                                                const Environment& environment) {
  return libraries_in(trace_libraries(real_path(path), environment));
}

bool is_regular_file(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

std::string describe_file(const std::string& path) {
  struct stat info {};
  stat(path.c_str(), &info);
  auto hash = static_cast<uint32_t>(info.st_size);
  for (const unsigned char byte : read_part(path, 0, 65536)) hash = (hash ^ byte) * 16777619U;
  return fmt::format("{} (build {:08x})", identifying_path(path), hash);
}

std::optional<std::string> probe_file(const std::string& name, const std::string& path,
                                      const Environment& environment) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) {
    return lstat(path.c_str(), &info) == 0 ? "is a link to a file that is not found"
                                           : "is not found";
  }
  if (!S_ISREG(info.st_mode) || access(path.c_str(), X_OK) != 0) return "is not executable";
  emit(ProgramFact{ProgramFact::Kind::file, name, describe_file(path)});
  const std::string head = read_part(path, 0, 256);
  if (const auto script_line = script_line_of(path)) {
    const std::string line = head.substr(0, head.find('\n'));
    if (line.find('\0') != std::string::npos) return "is neither a Linux program nor a script";
    if (line.starts_with("#!")) {
      if (line.ends_with('\r')) return "has Windows line ends";
      const std::vector<std::string>& words = *script_line;
      if (!words.empty() && access(words[0].c_str(), X_OK) != 0)
        return "lacks its interpreter " + quote(words[0]);
      if (words.size() == 2 && words[0].ends_with("/env") &&
          words[1].find_first_of("/=") == std::string::npos && !words[1].starts_with('-') &&
          !find_in_path(words[1], environment)) {
        return "lacks its interpreter " + quote(words[1]) + " in PATH";
      }
    }
    emit(ProgramFact{ProgramFact::Kind::script, name});
    return std::nullopt;
  }
  const auto machine_of = [](const std::string& file) {
    return read_record<ElfW(Ehdr)>(file, 0).e_machine;
  };
  if (machine_of(path) != machine_of("/proc/self/exe")) return "is built for another kind of CPU";
  const std::optional<std::string> loader = loader_of(path);
  if (!loader) {
    emit(ProgramFact{ProgramFact::Kind::static_program, name});
  } else if (access(loader->c_str(), X_OK) != 0) {
    return "lacks its loader " + quote(*loader);
  } else {
    probe_links(name, real_path(path), environment);
    emit(ProgramFact{ProgramFact::Kind::dynamic_program, name});
  }
  return std::nullopt;
}

}  // namespace xrun::doctor
