#include "launcher/status/client/remote_launchers.hpp"

#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr Duration time_before_notice = 3s;

}  // namespace

RemoteLaunchers::RemoteLaunchers(const Context& context, std::string name,
                                 std::deque<StartCommand> ways)
    : context_(context), ways_(std::move(ways)), notice_(context.loop), deadline_(context.loop) {
  host = std::move(name);
  try_next_way();
}

void RemoteLaunchers::try_next_way() {
  StartCommand command = std::move(ways_.front());
  ways_.pop_front();
  command.keeps_output = true;
  std::string request;
  append_frame(encode(context_.search), request);
  context_.processes.add({}, [&](const AgentProcess::OnEnd& on_end) {
    auto process = std::make_unique<SpawnedAgentProcess>(
        context_.loop, std::move(command), request,
        [this, on_end, way = failures_.size()](const std::string& how) {
          if (process_ != nullptr && way == failures_.size()) take_end(how);
          on_end(how);
        });
    process_ = process.get();
    return process;
  });
  decoder_ = {};
  output_.reset();
  if (Fd input = process_->take_input()) {
    input_.emplace(context_.loop, std::move(input));
    output_.emplace(context_.loop, process_->take_output());
    watch_output();
  }
  notice_.start(time_before_notice, [this] {
    context_.say(fmt::format("waiting for {} to reach {}", process_->name(), host));
  });
  if (context_.time_to_start == 0s) return;
  deadline_.start(context_.time_to_start, [this] {
    give_up(fmt::format("{} did not answer in {} (--start-timeout)", process_->name(),
                        format_duration(context_.time_to_start)));
  });
}

void RemoteLaunchers::watch_output() {
  output_->when_readable([this] {
    if (read_output() != 0) watch_output();
  });
}

std::optional<size_t> RemoteLaunchers::read_output() {
  if (!output_) return 0;
  char buffer[65536];
  const std::optional<size_t> size = read_available(output_->get(), buffer, sizeof buffer);
  if (process_ == nullptr) return size;  // it must not meet a closed pipe as it ends
  try {
    decoder_.feed({buffer, size.value_or(0)});
    for (std::optional<Frame> frame; process_ != nullptr && (frame = decoder_.next());)
      take(*frame);
  } catch (const ProtocolError& error) {
    give_up(
        fmt::format("{} brought what this xrun cannot read ({})", process_->name(), error.what()));
    return 0;
  }
  return size;
}

void RemoteLaunchers::take(const Frame& frame) {
  if (on_frame_) return on_frame_(frame);
  if (was_reached_) reject_unexpected(frame);
  jobs = decode<RelayFindings>(frame).jobs;
  was_reached_ = true;
  notice_.cancel();
  deadline_.cancel();
  context_.on_settled();
}

void RemoteLaunchers::take_end(const std::string& how) {
  const SpawnedAgentProcess* const ended = process_;
  while (read_output().value_or(0) > 0) continue;
  if (process_ != ended) return;
  // The relay has ended because the launcher has.
  give_up(was_reached_ && ended->exit_code() == 0 ? "" : how);
}

void RemoteLaunchers::give_up(const std::string& why) {
  const std::string words = process_->last_words();
  std::string failure = why.empty() || words.empty() ? why : why + ": " + words;
  if (words.find(relay_flag) != std::string::npos) {
    failure = fmt::format("{} finds an xrun there that is older than 0.2", process_->name());
  }
  const Link::OnClose on_close = on_close_;
  hang_up();
  failures_.push_back(failure);
  if (on_close) return on_close(failure);
  if (was_reached_) return;
  ways_.empty() ? context_.on_settled() : try_next_way();
}

void RemoteLaunchers::connect(const JobSummary& job, Link::OnFrame on_frame,
                              Link::OnClose on_close) {
  if (process_ == nullptr)
    return deadline_.start(0ms, [this, on_close] { on_close(failures_.back()); });
  on_frame_ = std::move(on_frame);
  on_close_ = std::move(on_close);
  send(encode(job));
}

void RemoteLaunchers::send(const Frame& frame) {
  if (input_) input_->send(frame);
}

void RemoteLaunchers::hang_up() {
  notice_.cancel();
  deadline_.cancel();
  input_.reset();
  on_close_ = nullptr;
  // A step that is killed would count against the job in Slurm's accounts.
  if (process_ != nullptr && !was_reached_) process_->cancel();
  process_ = nullptr;
}

}  // namespace xrun
