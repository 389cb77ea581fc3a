#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/agent.hpp"
#include "agent/frontends/mpi/pmix_server/server.hpp"
#include "agent/process/guardian.hpp"
#include "agent/process/pmix_process.hpp"
#include "common/error.hpp"
#include "common/os/resource_limits.hpp"
#include "rendezvous/net/openssl_start.hpp"
#include "rendezvous/protocol/silence.hpp"
#include "rendezvous/protocol/ticket.hpp"
#include "scheduler_adapters/remote_shell/ticket_call.hpp"
#include "scheduler_adapters/start/agent_process.hpp"

using namespace xrun;

namespace {

// Under PBS. Nothing else then leads to the launcher, and stderr is the job's own.
bool input_is_file() {
  struct stat status {};
  return fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

// The end of stdin would dismiss the agent, so one that does not come from the launcher gives way
// to one that never ends.
void replace_input() {
  Pipe endless = make_pipe();
  if (dup2(endless.read_end.get(), STDIN_FILENO) < 0) fail_with_errno("cannot replace stdin");
  endless.write_end.release();
}

ReceivedTicket receive_ticket(const char* terms_for_asking) {
  if (terms_for_asking == nullptr) return {read_ticket(STDIN_FILENO), Fd(STDIN_FILENO)};
  return await_ticket(terms_for_asking);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--version") {
    return write_all(STDOUT_FILENO, "xrun-agent " XRUN_VERSION "\n") == 0 ? 0 : 1;
  }
  for (const int ignored :
       {SIGPIPE, SIGUSR1, SIGUSR2, as_passed_on(SIGUSR1), as_passed_on(SIGUSR2)}) {
    signal(ignored, SIG_IGN);
  }
  const bool ticket_is_in_file = input_is_file();
  try {
    if (argc == 2 && argv[1] == pmix_server_flag) run_pmix_server();
    const char* terms = argc == 3 && argv[1] == ticket_call_flag ? argv[2] : nullptr;
    if (terms == nullptr && (argc > 1 || isatty(STDIN_FILENO)))
      refuse_input("only xrun starts this; see xrun --help");
    guard_against_low_limits("xrun-agent");
    const std::vector<Fd> placeholders = occupy_standard_descriptors();
    fork_agent_under_guardian(argv[0]);
    raise_open_file_limit();
    Environment for_ranks = current_environment();
    // hwloc's plugins take milliseconds to load, and one of them opens X displays.
    setenv("HWLOC_PLUGINS_PATH", "/nonexistent", 1);

    auto [ticket, source] = receive_ticket(terms);
    if (ticket_is_in_file) replace_input();
    if (ticket.root) start_openssl_for_links_only();
    for_ranks[heartbeat_variable] = fmt::format("{}ms", ticket.heartbeat_timeout.count());
    Agent agent(std::move(ticket), std::move(source), std::move(for_ranks));
    agent.run();
    _exit(0);  // a background thread may be stuck in a system call
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, agent_error_lines(ticket_is_in_file ? Diagnostic(error.what())
                                                                 : diagnostic_of(error)));
    _exit(exit_status::own_failure);
  }
}
