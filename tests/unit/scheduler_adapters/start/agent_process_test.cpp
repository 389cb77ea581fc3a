#include "scheduler_adapters/start/agent_process.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("an agent's cause comes through stderr unseen, and beats its words") {
  StderrTail tail;
  tail.append(agent_error_lines({"no way there: Connection refused", Cause::unreachable}));
  tail.append("srun: error: task 0: Exited\n");
  CHECK(tail.cause() == Cause::unreachable);
  CHECK(tail.last_lines() ==
        "xrun-agent: no way there: Connection refused; srun: error: task 0: Exited");
}

TEST_CASE("what other programs print on stderr is given a cause") {
  const auto cause_of = [](const char* words) {
    StderrTail tail;
    tail.append(words);
    return tail.cause();
  };
  CHECK(cause_of("ssh: connect to host a port 22: Connection refused\n") == Cause::host_down);
  CHECK(cause_of("ssh: Could not resolve hostname a\n") == Cause::unknown_host);
  CHECK(cause_of("error: execve(): xrun-agent: No such file or directory") == Cause::cannot_run);
  CHECK(cause_of("xrun-agent: version mismatch: the launcher is newer\n") == Cause::wrong_program);
  CHECK(cause_of("Welcome\n") == Cause::other);
}
