// xrun-rendezvous: introduces ranks that something else has started.
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <span>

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

[[noreturn]] void answer_with(std::string_view text) {
  if (const int error = write_all(STDOUT_FILENO, text)) {
    fail("cannot write to stdout: {}", errno_text(error));
  }
  throw CLI::Success();
}

// "-n,--ranks,--rank,...,--r". A long flag may be cut short, down to `fewest` letters.
std::string abbreviated(std::string names, size_t fewest = 1) {
  for (std::string name = names.substr(names.find("--")); name.size() > fewest + 2;) {
    name.pop_back();
    names += "," + name;
  }
  return names;
}

// Throws CLI::Success once it has answered --help or --version.
ServerOptions read_options(int argc, char** argv) {
  ServerOptions options{.ends_with_first_world = true, .log = log_line};
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  app.option_defaults()->take_last();
  app.add_flag_callback(abbreviated("-h,--help"), [] { answer_with(help); });
  app.add_flag_callback(abbreviated("--version"),
                        [] { answer_with("xrun-rendezvous " XRUN_VERSION "\n"); });
  app.add_option_function<std::string>(abbreviated("-n,--ranks"), [&](const std::string& text) {
    options.ranks = parse_int(text, 1, max_ranks).value_or(0);
    if (options.ranks == 0) refuse_input("--ranks takes 1 to {}, not {}", max_ranks, quote(text));
  });
  app.add_option(abbreviated("--listen"), options.address);
  app.add_option(abbreviated("--key-file", 3), options.key_file);
  app.add_flag_callback(abbreviated("--keep", 3), [&] { options.ends_with_first_world = false; });
  for (const std::string_view word : std::span(argv + 1, argv + argc)) {
    // CLI11 would take the next word for its value.
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      refuse_input("{} needs a value", quote(word));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ArgumentMismatch&) {
    refuse_input("{} needs a value", quote(argv[argc - 1]));  // any other word has one after it
  } catch (const CLI::ConversionError& error) {
    refuse_input("{}", error.what());
  }
  if (app.remaining_size() > 0)
    refuse_input("{} is not an option; see --help", quote(app.remaining().front()));
  if (options.ranks == 0 || options.address.empty() || options.key_file.empty()) {
    refuse_input("--ranks, --listen and --key-file are needed; see --help");
  }
  return options;
}

int serve(ServerOptions options) {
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
    const std::vector<Fd> placeholders = occupy_standard_descriptors();
    return serve(read_options(argc, argv));
  } catch (const CLI::Success&) {
    return 0;
  } catch (const std::invalid_argument& error) {
    log_line(error.what());
    return exit_status::bad_input;
  } catch (const std::exception& error) {
    log_line(error.what());
    return status_of(error);
  }
}
