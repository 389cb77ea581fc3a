#include "agent/preload/fork_server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/text/text.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {
namespace {

constexpr Duration time_between_asks = 20ms;

Fd make_memory_file() {
  Fd file(memfd_create("xrun-preload", MFD_CLOEXEC));
  if (!file || fcntl(file.get(), F_SETFL, O_APPEND) != 0) fail_with_errno("memfd_create failed");
  return file;
}

std::string describe_ranks(std::span<const RankPlan> ranks) {
  std::string bytes;
  WireWriter writer(bytes);
  writer.write(static_cast<uint32_t>(ranks.size()));
  for (const RankPlan& plan : ranks) {
    writer.write(plan.rank);
    writer.write(plan.process.argv);
    writer.write(plan.process.environment);
    writer.write(plan.process.directory);
    writer.write(plan.process.cpus);
  }
  return bytes;
}

}  // namespace

ForkServer::ForkServer(ProcessSpec process, const PreloadSettings& settings,
                       std::span<const RankPlan> ranks, Fd news)
    : errors_(make_memory_file()) {
  Fd servers_end;
  std::tie(control_, servers_end) = make_socket_pair();
  const Pipe output = make_pipe();
  const Pipe errors = make_pipe();
  const Fd output_file = make_memory_file();
  send(
      'S', to_bytes(getpid()) + to_bytes(settings) + describe_ranks(ranks),
      {news.get(), output.read_end.get(), output_file.get(), errors.read_end.get(), errors_.get()});
  process.environment["XRUN_FORK_SERVER"] = "1";
  process.input = servers_end.get();
  process.output = output.write_end.get();
  process.errors = errors.write_end.get();
  process.parent_death_signal = SIGKILL;
  group_ = spawn(process);
}

ForkServer::~ForkServer() { kill(-group_, SIGKILL); }

// The body is in a file, so that a server that does not read blocks nobody.
void ForkServer::send(char request, const std::string& body, std::vector<int> descriptors) const {
  const Fd file = make_memory_file();
  if (const int error = write_all(file.get(), body); error != 0)
    fail("cannot write to the fork server: {}", errno_text(error));
  descriptors.insert(descriptors.begin(), file.get());
  // One that has gone may have said why.
  if (send_with_descriptors(control_.get(), {&request, 1}, descriptors) < 0 && errno != EPIPE &&
      errno != ECONNRESET) {
    fail_with_errno("cannot write to the fork server");
  }
}

ForkServer::Answer ForkServer::check(std::span<const RankPlan> ranks,
                                     const GoesOnWaiting& goes_on) {
  send('C', describe_ranks(ranks), {});
  // An earlier attempt may have ended before it had its answer.
  for (++open_checks_;;) {
    Answer answer = next_answer(goes_on);
    if (answer.kind != Answer::Kind::ready && answer.kind != Answer::Kind::stale) return answer;
    has_been_ready_ = true;
    module_.clear();
    if (--open_checks_ == 0) return answer;
  }
}

ForkServer::Answer ForkServer::fork(std::span<const RankPlan> ranks, const GoesOnWaiting& goes_on) {
  std::vector<int> streams;
  for (const RankPlan& plan : ranks)
    streams.insert(streams.end(), {plan.process.input, plan.process.output, plan.process.errors});
  send('F', describe_ranks(ranks), streams);
  return next_answer(goes_on);
}

ForkServer::Answer ForkServer::next_answer(const GoesOnWaiting& goes_on) {
  using Kind = Answer::Kind;
  constexpr std::pair<std::string_view, Kind> words[] = {{"ready", Kind::ready},
                                                         {"forked", Kind::forked},
                                                         {"unsafe", Kind::unsafe},
                                                         {"missing", Kind::missing},
                                                         {"stale", Kind::stale}};
  for (;;) {
    if (const size_t end = received_.find('\n'); end != std::string::npos) {
      const size_t space = std::min(received_.find(' '), end - 1);
      const std::string word = received_.substr(0, space);
      std::string text = received_.substr(space + 1, end - space - 1);
      received_.erase(0, end + 1);
      for (const auto& [name, kind] : words) {
        if (word == name) return {kind, text};
      }
      if (word == "importing") module_ = std::move(text);
      continue;
    }
    if (!goes_on(module_)) return {Kind::not_awaited};
    pollfd event{control_.get(), POLLIN, 0};
    if (poll(&event, 1, time_between_asks.count()) <= 0) continue;
    char bytes[4096];
    const ssize_t size = read(control_.get(), bytes, sizeof bytes);
    if (size <= 0) return {Kind::gone};
    received_.append(bytes, size);
  }
}

std::string ForkServer::last_error_line() const {
  char tail[512];
  const off_t from = std::max<off_t>(lseek(errors_.get(), 0, SEEK_END) - std::ssize(tail), 0);
  const ssize_t size = std::max<ssize_t>(pread(errors_.get(), tail, sizeof tail, from), 0);
  return std::string(split(trim(std::string_view(tail, size)), '\n').back());
}

}  // namespace xrun
