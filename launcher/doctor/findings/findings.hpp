// What xrun-examine finds on a host, and the lines in which that travels to xrun --doctor.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/error.hpp"
#include "common/net/socket.hpp"

namespace xrun::doctor {

// A part of the examination that has a process of its own.
enum class Probe : uint8_t {
  system,
  gpus,
  nvml,
  cuda_driver,
  cuda_runtime,
  nccl,
  pmix,
  ucx,
  program
};
std::string name_of(Probe probe);

// The probe threw, crashed or hung.
struct ProbeFailure {
  Probe kind{};
  std::string program;  // for Probe::program
  std::string text;

  std::string subject() const { return name_of(kind) + (program.empty() ? "" : " " + program); }
  static auto fields(auto& m) { return std::tie(m.kind, m.program, m.text); }
};

// What hosts should have alike, such as a library's version and path, or the GPUs' models.
struct Description {
  Probe kind{};
  std::string text;

  static auto fields(auto& m) { return std::tie(m.kind, m.text); }
};

struct XrunVersion {
  std::string text;

  static auto fields(auto& m) { return std::tie(m.text); }
};

inline constexpr uint64_t unlimited = UINT64_MAX;

struct Limits {
  uint64_t memlock = 0;
  uint64_t open_files = 0;

  static auto fields(auto& m) { return std::tie(m.memlock, m.open_files); }
};

// Of /dev/shm.
struct SharedMemory {
  uint64_t size = 0;
  uint64_t free = 0;
  std::optional<std::string> error;

  static auto fields(auto& m) { return std::tie(m.size, m.free, m.error); }
};

struct RdmaDevice {
  std::string name;

  static auto fields(auto& m) { return std::tie(m.name); }
};

struct HostAddress {
  std::string interface;
  IpAddress address;
  int prefix = 0;
  int megabits = 0;  // 0: unknown

  // "eth0 in 10.0.0.0/24, 25 Gb/s"
  std::string describe_network() const;
  static auto fields(auto& m) { return std::tie(m.interface, m.address, m.prefix, m.megabits); }
};

// The address that xrun picked for the host's ranks, as their variables give it.
struct JobAddress {
  std::string interface;
  std::string address;

  static auto fields(auto& m) { return std::tie(m.interface, m.address); }
};

// Each host reports its Endpoints and then Listening. The doctor sends it the Endpoints of others
// and then EndOfEndpoints. The host answers with a Call for each, and then CallsDone.
struct Endpoint {
  IpAddress address;
  int port = 0;
  std::string token;  // with which the host answers

  static auto fields(auto& m) { return std::tie(m.address, m.port, m.token); }
};
struct Listening {};
struct EndOfEndpoints {};
struct Call {
  int to = 0;  // a node
  IpAddress address;
  std::optional<std::string> failure;

  static auto fields(auto& m) { return std::tie(m.to, m.address, m.failure); }
};
struct CallsDone {};

struct GpuCount {
  enum class Kind : uint8_t { given_to_job, in_cuda, in_nvml };
  Kind kind{};
  int count = 0;

  static auto fields(auto& m) { return std::tie(m.kind, m.count); }
};

struct PeerAccess {
  std::optional<std::string> lacking;  // "0 and 2-3; 1 and 2-3"

  static auto fields(auto& m) { return std::tie(m.lacking); }
};

struct GpuFault {
  enum class Kind : uint8_t { of_job, beside_job, down, ecc_errors, in_use };
  Kind kind{};
  std::string text;
  std::string remedy;  // for the first two kinds, which the agent knows too

  static auto fields(auto& m) { return std::tie(m.kind, m.remedy, m.text); }
};

struct ComputeMode {
  enum class Kind : uint8_t { prohibited, exclusive };
  Kind kind{};
  int gpu = 0;  // as NVML numbers it

  static auto fields(auto& m) { return std::tie(m.kind, m.gpu); }
};

// About a program, a script or a module.
struct ProgramFact {
  enum class Kind : uint8_t {
    followed,    // the user did not name it, but it would be run
    unfollowed,  // what it would run cannot be told
    file,        // text: its path and build
    script,      // these three have no text
    static_program,
    dynamic_program,
    link,           // text: the library's path and build
    program_fault,  // text, here and below: what is wrong
    path_fault,
    script_fault,
    module_fault,
    library_too_old,
    library_missing,
  };
  Kind kind{};
  std::string name;  // from subject_for()
  std::string text;
  std::string library;  // for link and library_missing

  static auto fields(auto& m) { return std::tie(m.kind, m.name, m.library, m.text); }
};

// Whether a program's calls would be watched.
struct WatchFact {
  enum class Kind : uint8_t {
    watched,
    only_by_stacks,
    partly,  // text: the recorder's own reason
    nothing_to_watch,
    unseen,  // what it would run or load cannot be told
    container,
    turned_off,         // by XRUN_OPT_HOOKS
    missing_file,       // text: its name
    cannot_load_hooks,  // text: the program, or a wrapper before it. It may have no library.
    static_mpi,
    unknown_mpi,
    isolated_python,  // text: the flag
    unhooked_python,  // for another reason
  };
  Kind kind{};
  std::string name;  // from subject_for()
  std::string library;
  std::string text;

  static auto fields(auto& m) { return std::tie(m.kind, m.name, m.library, m.text); }
};

// A line of xrun_gpu_report().
struct GpuReport {
  std::string line;

  static auto fields(auto& m) { return std::tie(m.line); }
};

// Of an allreduce that gave the right sums.
struct Timing {
  enum class Kind : uint8_t { host, gpu };
  Kind kind{};
  int64_t bytes = 0;
  int64_t nanoseconds = 0;
  int64_t latency_nanoseconds = 0;  // for one element

  double seconds() const { return static_cast<double>(nanoseconds) / 1e9; }
  double latency_seconds() const { return static_cast<double>(latency_nanoseconds) / 1e9; }
  double bytes_per_second() const { return static_cast<double>(bytes) / seconds(); }
  static auto fields(auto& m) {
    return std::tie(m.kind, m.bytes, m.nanoseconds, m.latency_nanoseconds);
  }
};

// With which the rank is about to exit. Its text goes to stderr.
struct RankError {
  Cause cause{};

  static auto fields(auto& m) { return std::tie(m.cause); }
};

using Finding = std::variant<ProbeFailure, Description, XrunVersion, Limits, SharedMemory,
                             RdmaDevice, HostAddress, JobAddress, Endpoint, Listening,
                             EndOfEndpoints, Call, CallsDone, GpuCount, PeerAccess, GpuFault,
                             ComputeMode, ProgramFact, GpuReport, Timing, RankError, WatchFact>;

// It begins every line, and is xrun-examine's first argument. Raise its number with any change
// above or to Cause, so that the two programs refuse each other rather than misread.
inline constexpr std::string_view findings_format = "xrun-finding-3";

// One host's, in the order of arrival.
struct Findings {
  std::vector<Finding> list;

  // Those of one type, and if a kind is given, of that kind.
  template <typename T>
  std::vector<T> all(auto... kind) const {
    std::vector<T> found;
    for (const Finding& finding : list) {
      const T* one = std::get_if<T>(&finding);
      if (one != nullptr && ((one->kind == kind) && ...)) found.push_back(*one);
    }
    return found;
  }

  template <typename T>
  std::optional<T> last(auto... kind) const {
    const std::vector<T> found = all<T>(kind...);
    return found.empty() ? std::nullopt : std::optional(found.back());
  }

  template <typename T>
  bool has(auto... kind) const {
    return !all<T>(kind...).empty();
  }
};

struct FindingLine {
  int node = 0;  // that it is about
  Finding finding;
};

// Shorter than PIPE_BUF, so that processes that share a pipe cannot mix their lines. Texts are cut
// to fit, the last field first, and their control characters become spaces.
std::string to_line(int node, Finding finding);
// Takes it without its newline. Nothing for any other output.
std::optional<FindingLine> from_line(std::string_view line);

// A program's or script's name in a form that a line carries unchanged.
std::string subject_for(const std::string& name);

}  // namespace xrun::doctor
