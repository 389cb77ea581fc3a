#include <sys/wait.h>
#include <unistd.h>
#include <list>

#include "scheduler_adapters/start/child_watch.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("each watch hears of its own child, and leaves a stranger's alone") {
  const auto child_exiting_with = [](int code) {
    const pid_t pid = fork();
    if (pid == 0) _exit(code);
    return pid;
  };
  const EventLoop loop;
  std::list<ChildWatch> watches;
  watches.emplace_back(loop);
  const pid_t stranger = GENERATE(false, true) ? child_exiting_with(99) : 0;
  constexpr int children = 5;
  int heard = 0;
  for (int code = 0; code < children; ++code) {
    watches.emplace_back(loop).await(child_exiting_with(code), [&, code](int status) {
      CHECK(WEXITSTATUS(status) == code);
      if (++heard == children) loop.stop();
    });
  }
  loop.run();
  if (stranger != 0) CHECK(waitpid(stranger, nullptr, 0) == stranger);
}
