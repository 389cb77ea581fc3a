#include "launcher/status/client/relay.hpp"

#include <poll.h>

#include <boost/algorithm/hex.hpp>
#include <csignal>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/status/client/local_launchers.hpp"

namespace xrun {
namespace {

constexpr std::string_view line_mark = "xrun-relay:";
// Slurm passes on a line of up to 1 KiB in one piece.
constexpr size_t bytes_in_line = 480;
constexpr size_t longest_relay_line = 4096;
constexpr Duration time_to_choose = 2min;

// Empty at the end.
std::string read_some(int descriptor) {
  std::string bytes(1 << 16, '\0');
  bytes.resize(read_available(descriptor, bytes.data(), bytes.size()).value_or(0));
  return bytes;
}

bool pass_to_caller(std::string_view bytes) {
  return !bytes.empty() && write_all(STDOUT_FILENO, as_relay_lines(bytes)) == 0;
}

std::string bytes_of(const Frame& frame) {
  std::string bytes;
  append_frame(frame, bytes);
  return bytes;
}

std::optional<Frame> await_frame(FrameDecoder& input) {
  std::optional<Frame> frame;
  while (!(frame = input.next())) {
    pollfd caller{STDIN_FILENO, POLLIN, 0};
    if (poll(&caller, 1, time_to_choose.count()) == 0) break;
    const std::string bytes = read_some(STDIN_FILENO);
    if (bytes.empty()) break;
    input.feed(bytes);
  }
  return frame;
}

void join_streams(FrameDecoder& input, const Fd& launcher) {
  for (;;) {
    while (const std::optional<Frame> frame = input.next())
      write_all(launcher.get(), bytes_of(*frame));
    pollfd ends[] = {{launcher.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    poll(ends, std::size(ends), -1);
    if (ends[0].revents != 0 && !pass_to_caller(read_some(launcher.get()))) return;
    if (ends[1].revents == 0) continue;
    const std::string bytes = read_some(STDIN_FILENO);
    if (bytes.empty()) return;
    input.feed(bytes);
  }
}

}  // namespace

void run_relay() {
  // What a scheduler sends to all of a job's processes is meant for the ranks. SGE would end the
  // job if this died of it, and the caller still wants to hear how the job ends.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU})
    signal(number, SIG_IGN);
  FrameDecoder input;
  const std::optional<Frame> first = await_frame(input);
  if (!first) refuse_input("the request did not arrive; stdin must be passed on");
  const auto search = decode<RelaySearch>(*first);
  const RelayFindings findings{
      summaries_of(find_launchers_in(search.scheduler_job, search.variables))};
  if (!pass_to_caller(bytes_of(encode(findings)))) return;
  const std::optional<Frame> choice = await_frame(input);
  if (!choice) return;
  if (const Fd launcher = connect_to_launcher(decode<JobSummary>(*choice)))
    join_streams(input, launcher);
}

std::string as_relay_lines(std::string_view bytes) {
  std::string lines;
  for (size_t start = 0; start < bytes.size(); start += bytes_in_line) {
    lines += line_mark;
    boost::algorithm::hex(bytes.substr(start, bytes_in_line), std::back_inserter(lines));
    lines += '\n';
  }
  return lines;
}

void RelayDecoder::feed(std::string_view output) {
  for (size_t end = 0; (end = output.find('\n')) != std::string_view::npos;) {
    const std::string line = std::exchange(line_, "").append(output.substr(0, end));
    output.remove_prefix(end + 1);
    const size_t mark = line.rfind(line_mark);
    if (mark == std::string::npos) continue;
    try {
      frames_.feed(
          boost::algorithm::unhex(std::string(trim(line.substr(mark + line_mark.size())))));
    } catch (const boost::algorithm::hex_decode_error&) {
      throw ProtocolError("a line is garbled");
    }
  }
  line_ += output;
  line_.erase(0, line_.size() - std::min(line_.size(), longest_relay_line));
}

}  // namespace xrun
