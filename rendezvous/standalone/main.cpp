// xrun-rendezvous: introduces ranks that something else has started.
#include <getopt.h>

#include <csignal>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "rendezvous/standalone/server.hpp"

using namespace xrun;
using namespace xrun::standalone;

namespace {

constexpr std::string_view help =
    R"(Introduces libxrun's ranks to each other, when something else starts them.

  xrun-rendezvous --ranks 4 --listen :29400 --key-file ~/job.key &
  export XRUN_OPT_RENDEZVOUS=$(hostname):29400 XRUN_OPT_RENDEZVOUS_KEY_FILE=~/job.key
  for i in 1 2 3 4; do train & done; wait

Options:
  -n, --ranks N         The size of the world
  --listen [HOST]:PORT  With no HOST, all addresses. Port 0 is any free one.
  --key-file FILE       Read if it exists, and otherwise made for you alone
  --keep                Serve one world after another, until killed
  -h, --help
  --version

Ranks may start first. One that sets XRUN_OPT_RENDEZVOUS_RANK gets that rank; the
rest are numbered node by node. The port is printed on stdout. The exit status is 0
once the ranks have met and ended, and 1 if they failed to meet.
)";

void log_line(const std::string& text) {
  write_all(STDERR_FILENO, "xrun-rendezvous: " + harmless(text) + "\n");
}

int print_text(std::string_view text) {
  if (const int error = write_all(STDOUT_FILENO, text)) {
    fail("cannot write to stdout: {}", errno_text(error));
  }
  return 0;
}

int run(int argc, char** argv) {
  constexpr option flags[] = {{"ranks", required_argument, nullptr, 'n'},
                              {"listen", required_argument, nullptr, 'l'},
                              {"key-file", required_argument, nullptr, 'f'},
                              {"keep", no_argument, nullptr, 'k'},
                              {"help", no_argument, nullptr, 'h'},
                              {"version", no_argument, nullptr, 'v'},
                              {}};
  ServerOptions options{.ends_with_first_world = true, .log = log_line};
  for (int word = optind, flag; (flag = getopt_long(argc, argv, "+:n:h", flags, nullptr)) != -1;
       word = optind) {
    switch (flag) {
      case 'n':
        options.ranks = parse_int(optarg, 1, max_ranks).value_or(0);
        if (options.ranks > 0) break;
        refuse_input("--ranks takes 1 to {}, not {}", max_ranks, quote(optarg));
      case 'l': options.address = optarg; break;
      case 'f': options.key_file = optarg; break;
      case 'k': options.ends_with_first_world = false; break;
      case 'h': return print_text(help);
      case 'v': return print_text("xrun-rendezvous " XRUN_VERSION "\n");
      case ':': refuse_input("{} needs a value", quote(argv[word]));
      default: refuse_input("{} is not an option; see --help", quote(argv[word]));
    }
  }
  if (optind < argc) refuse_input("{} is not an option; see --help", quote(argv[optind]));
  if (options.ranks == 0 || options.address.empty() || options.key_file.empty()) {
    refuse_input("--ranks, --listen and --key-file are needed; see --help");
  }
  raise_open_file_limit();
  Server server(std::move(options));
  write_all(STDOUT_FILENO, fmt::format("listening on port {}\n", server.port()));
  return server.serve(-1) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  signal(SIGPIPE, SIG_IGN);
  // As a container's first process it would ignore them.
  for (const int number : {SIGINT, SIGTERM}) {
    if (getpid() == 1) signal(number, [](int which) { _exit(exit_status::signal_base + which); });
  }
  try {
    guard_against_low_limits("xrun-rendezvous");
    const std::vector<Fd> stand_ins = occupy_standard_descriptors();
    return run(argc, argv);
  } catch (const std::invalid_argument& error) {
    log_line(error.what());
    return exit_status::bad_input;
  } catch (const std::exception& error) {
    log_line(error.what());
    return status_of(error);
  }
}
