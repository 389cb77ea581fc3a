// Which libraries' calls would be watched. A warning means a loss that is certain, and that the
// user did not ask for.
#include <fmt/core.h>

#include "launcher/doctor/checks.hpp"

namespace xrun::doctor {
namespace {

Check watch_note(std::string message) { return {Verdict::ok, Topic::watch, std::move(message)}; }

Check watch_warning(std::string message, std::string remedy) {
  return {Verdict::warning, Topic::watch, std::move(message), std::move(remedy)};
}

// An old PyTorch is no loss to a job that communicates through Horovod.
bool has_horovod(const Findings& findings, const std::string& name) {
  return std::ranges::any_of(findings.all<WatchFact>(WatchFact::Kind::watched), [&](auto& fact) {
    return fact.name == name && fact.library.starts_with("Horovod");
  });
}

Check judge_watch(const WatchFact& fact, const Findings& findings) {
  using enum WatchFact::Kind;
  const std::string unwatched = fact.library + " is not watched: ";
  const std::string cannot_load =
      fact.text + " cannot load xrun's hooks, since it is static or built for another C library";
  switch (fact.kind) {
    case watched: return watch_note(fact.library + " is watched");
    case only_by_stacks:
      return watch_note(fact.library + " is watched only by comparing stacks after a long silence");
    case partly: {
      const std::string message = fmt::format("{} is watched in part: {}", fact.library, fact.text);
      if (has_horovod(findings, fact.name)) return watch_note(message);
      return watch_warning(message,
                           "if the job uses torch.distributed, use a newer PyTorch, on a "
                           "Python that has the GIL");
    }
    case nothing_to_watch: return watch_note("no PyTorch, Horovod or MPI was found to watch");
    case unseen:
      return watch_note((fact.library.empty()
                             ? "what it runs or loads is not known"
                             : fact.library + " failed to import, or took too long") +
                        "; the job itself says with -v what is watched");
    case container:
      return watch_note(
          "a container is watched only if it sees xrun's files, and for MPI the "
          "host's C library; the job itself says with -v what is watched");
    case turned_off: return watch_note("nothing is watched: turned off by XRUN_OPT_HOOKS=0");
    case missing_file:
      return watch_warning(fmt::format("xrun's {} is missing, so calls go unwatched", fact.text),
                           "install xrun whole, with its lib/xrun/preload folder");
    case cannot_load_hooks:
      if (fact.library.empty()) return watch_note("no MPI would be watched: " + cannot_load);
      return watch_warning(unwatched + cannot_load,
                           "link it dynamically, with the C library that xrun runs on");
    case static_mpi:
      return watch_warning(unwatched + "it seems to be linked statically",
                           "link MPI as a shared library; otherwise xrun can only compare stacks");
    case unknown_mpi:
      return watch_warning(unwatched + "xrun does not know its ABI",
                           "use Open MPI 3 to 5, or MPICH or a relative; otherwise xrun can only "
                           "compare stacks");
    case isolated_python:
      return watch_warning(
          fmt::format("PyTorch and Horovod are not watched: with {}, Python skips xrun's hook",
                      fact.text),
          "leave out -I, -E and -S; -s and -P do no harm");
    case unhooked_python: break;
  }
  return watch_warning("PyTorch and Horovod are not watched: Python does not run xrun's hook",
                       "let it keep PYTHONPATH, and see xrun's lib/xrun/preload folder");
}

}  // namespace

void check_watch(CheckList& checks) {
  if (!checks.plan().launch.frameworks.watch)
    return checks.add(watch_note("nothing is watched: turned off by --no-watch"));
  if (checks.plan().ranks.size() == 1)
    return checks.add(watch_note("a job of one rank is not watched, since it waits for no other"));
  checks.for_each_host([&](int node, const Findings& findings) {
    for (const WatchFact& fact : findings.all<WatchFact>()) {
      Check check = judge_watch(fact, findings);
      check.message = fact.name + ": " + check.message;
      checks.add(node, std::move(check));
    }
  });
}

}  // namespace xrun::doctor
