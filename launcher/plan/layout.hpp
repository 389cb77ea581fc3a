// Puts the ranks on hosts: by the rules of placement, by a rank file, or each program on its own.
#pragma once

#include <functional>

#include "launcher/plan/options.hpp"

namespace xrun {

// Asks each host how many of that unit the job has there.
using UnitSurvey = std::function<std::vector<int>(const std::vector<Host>&, CpuUnit)>;

struct Layout {
  Allocation allocation;  // the hosts that have ranks come first, as nodes
  RankMap ranks;
  std::vector<int> program_sizes;
  std::vector<HostCpus> cpus;  // from a rank file
  std::vector<std::string> remarks;
};

// `hosts` are the job's, which a program's own or a rank file's replace. With no survey, the
// units of other machines are guessed, and a remark says so.
Layout lay_out(Allocation hosts, const Options& options, const Environment& environment,
               const std::function<bool(const Host&)>& is_here, const UnitSurvey& survey);

// From -H or a host file. With both, the first picks from the second.
Allocation read_named_hosts(const std::optional<std::string>& list,
                            const std::optional<std::string>& file);

// By -np, for all programs together.
std::optional<int64_t> requested_ranks(const std::vector<ProgramOptions>& programs);

}  // namespace xrun
