#include <csignal>

#include "scheduler_adapters/start/agent_processes.hpp"
#include "scheduler_adapters/start/parent_silence.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

struct FollowedProcesses {
  FollowedProcesses() {
    processes.on_agent_gone(
        [this](const std::vector<int>& nodes, const std::string& how) { gone[nodes] = how; });
  }

  void run(const std::vector<int>& nodes, const std::string& script) {
    processes.spawn(nodes,
                    {.name = "sh", .argv = {"/bin/sh", "-c", script}, .cancel_signal = SIGTERM},
                    "ticket\n");
  }

  void wind_up(Duration timeout) {
    processes.wind_up(timeout, [this] { loop.stop(); });
    loop.run();
  }

  EventLoop loop;
  AgentProcesses processes{loop};
  std::map<std::vector<int>, std::string> gone;
};

}  // namespace

TEST_CASE("a program that is missing, here or for a shell, is the cause of a failed start") {
  FollowedProcesses followed;
  followed.processes.spawn({0}, {.name = "agent", .argv = {"/nonexistent/agent"}}, "ticket\n");
  followed.run({1}, "exit 127");
  followed.run({2}, "exit 1");
  followed.wind_up(60s);
  CHECK(followed.processes.process_of(0).cause() == Cause::cannot_run);
  CHECK(followed.processes.process_of(1).cause() == Cause::cannot_run);
  CHECK(followed.processes.process_of(2).cause() == Cause::other);
}

TEST_CASE_METHOD(FollowedProcesses, "an agent's own cause beats what its starter makes of stderr") {
  const auto run_with_warning = [&](int node, const std::string& errors) {
    processes.spawn({node},
                    {.name = "ssh",
                     .argv = {"/bin/sh", "-c", "printf %s \"$0\" >&2; exit 1", errors},
                     .cause_in = [](const std::string&) { return Cause::host_key; }},
                    "ticket\n");
  };
  run_with_warning(0, "");
  run_with_warning(1, agent_error_lines({"no interface matches", Cause::no_interface}));
  run_with_warning(2, agent_error_lines("version mismatch: the launcher is newer"));
  wind_up(60s);
  CHECK(processes.process_of(0).cause() == Cause::host_key);
  CHECK(processes.process_of(1).cause() == Cause::no_interface);
  CHECK(processes.process_of(2).cause() == Cause::wrong_program);
}

TEST_CASE_METHOD(FollowedProcesses, "a process's end is told for its nodes, if it has any") {
  run({2, 0}, "read -r line; echo $line >&2; exit 3");
  run({1}, "echo " + parent_silence_line(1, true) + " >&2");
  run({}, "exit 4");
  wind_up(60s);
  CHECK(gone.size() == 2);
  CHECK(gone[{2, 0}] == "sh exited with status 3");
  CHECK(processes.process_of(0).last_words() == "ticket");
  CHECK(processes.is_cut_from_parent(1));
  CHECK_FALSE(processes.is_cut_from_parent(2));
}

TEST_CASE_METHOD(FollowedProcesses, "a process that outlasts the winding up is cancelled") {
  bool starter_was_told = false;
  processes.on_wind_up([&] { starter_was_told = true; });
  run({0}, "exec /bin/sleep 60");
  wind_up(0s);
  CHECK(starter_was_told);
  CHECK_THAT(gone[{0}], Mentions("SIGTERM"));
}
