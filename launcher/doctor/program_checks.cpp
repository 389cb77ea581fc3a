// Whether the programs, their libraries and their scripts are there, and alike on all hosts.
#include <fmt/core.h>

#include "launcher/doctor/checks.hpp"
#include "launcher/doctor/remedies.hpp"
#include "launcher/plan/container_remarks.hpp"

namespace xrun::doctor {
namespace {

using FactKind = ProgramFact::Kind;

struct FaultWords {
  FactKind kind;
  const char* verb;
  const char* remedy;
};

constexpr FaultWords program_faults[] = {
    {FactKind::program_fault, "",
     "put a working copy at the same path on every host; it is looked up in PATH, then in the "
     "working directory"},
    {FactKind::path_fault, "", "install it there, or give its path"},
    {FactKind::script_fault, "",
     "put it at the same path on every host; a relative path starts at the working directory, "
     "which --wdir sets"},
    {FactKind::module_fault, "",
     "install it for that Python, activate the environment that has it, or add its folder to "
     "PYTHONPATH"},
    {FactKind::library_missing, "cannot find ",
     "install that library there, or add a folder that has it to LD_LIBRARY_PATH"},
    {FactKind::library_too_old, "needs a newer library: ",
     "build the program on the oldest host, or put a newer library in LD_LIBRARY_PATH"}};

std::vector<ProgramFact> facts_about(const std::string& name, const Findings& findings,
                                     FactKind kind) {
  std::vector<ProgramFact> facts = findings.all<ProgramFact>(kind);
  std::erase_if(facts, [&](const ProgramFact& fact) { return fact.name != name; });
  return facts;
}

// Those that the user named, then what they would run.
std::vector<std::string> programs_and_scripts(const Examination& found) {
  std::set<std::string> others;
  for (const HostExamination& host : found.hosts) {
    for (const auto& fact : host.findings.all<ProgramFact>(FactKind::followed))
      others.insert(fact.name);
  }
  std::vector<std::string> names = found.programs;
  for (const std::string& name : names) others.erase(name);
  names.insert(names.end(), others.begin(), others.end());
  return names;
}

void check_files(CheckList& checks, const std::string& name) {
  std::map<int, std::string> files;
  std::map<std::string, std::map<int, std::string>> links;
  checks.for_each_host([&](int node, const Findings& findings) {
    for (const auto& [kind, verb, remedy] : program_faults) {
      for (const ProgramFact& fault : facts_about(name, findings, kind)) {
        checks.add(node, {Verdict::failure, Topic::program,
                          fmt::format("{} {}{}{}", name, verb, fault.library, fault.text), remedy});
      }
    }
    for (const ProgramFact& file : facts_about(name, findings, FactKind::file)) {
      files[node] = fmt::format("{} is {}", name, file.text);
    }
    for (const ProgramFact& link : facts_about(name, findings, FactKind::link)) {
      links[link.library][node] = fmt::format("{} links {} => {}", name, link.library, link.text);
    }
  });
  checks.add_compared(Topic::program, files, remedy_for_unlike_builds);
  for (const auto& [library, messages] : links) {
    checks.add_compared(Topic::program, messages, remedy_for_unlike_builds);
  }
}

void note_what_was_not_seen(CheckList& checks, const std::string& name) {
  checks.for_each_host([&](int node, const Findings& findings) {
    const auto has = [&](FactKind kind) { return !facts_about(name, findings, kind).empty(); };
    const auto note = [&](const std::string& text) {
      checks.add(node, {Verdict::ok, Topic::program, name + text});
    };
    if (has(FactKind::unfollowed)) note(": what it is given to run was not examined");
    if (has(FactKind::script)) note(fmt::format(" {}", words_for_script));
    if (has(FactKind::static_program)) note(fmt::format(" {}", words_for_static_program));
    if (has(FactKind::dynamic_program) && !has(FactKind::link) && !has(FactKind::library_missing)) {
      note(" links no MPI or CUDA library; what it opens as it runs is not seen");
    }
  });
}

}  // namespace

void check_programs(CheckList& checks) {
  for (const std::string& name : programs_and_scripts(checks.found())) {
    check_files(checks, name);
    note_what_was_not_seen(checks, name);
    checks.add_probe_failures(Topic::program, Probe::program, name);
  }
  for (const CleaningWarning& warning : remark_on_containers(checks.plan())) {
    checks.add({Verdict::warning, Topic::program, warning.text, warning.remedy});
  }
}

}  // namespace xrun::doctor
