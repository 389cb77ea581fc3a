#include "agent/debuggers/debuggers.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

namespace xrun {

Debuggers::Debuggers(DebuggerSession::Context context, AgentId agent, int spawn)
    : context_(std::move(context)), agent_(agent), spawn_(spawn) {
  context_.has_ranks_input = std::bind_front(&Debuggers::has_ranks_input, this);
}

void Debuggers::note_input(int pipe) {
  struct stat facts {};
  if (fstat(pipe, &facts) == 0) input_pipe_ = facts.st_ino;
}

// Otherwise a script has given the debugger its commands, or a terminal.
bool Debuggers::has_ranks_input(pid_t pid) const {
  struct stat input {};
  struct stat null {};
  if (stat(fmt::format("/proc/{}/fd/0", pid).c_str(), &input) != 0) return true;
  if (S_ISFIFO(input.st_mode)) return input.st_ino == input_pipe_;
  return S_ISCHR(input.st_mode) && stat("/dev/null", &null) == 0 && input.st_rdev == null.st_rdev;
}

void Debuggers::admit(Fd socket) {
  if (has_hung_up_) return;
  const DebuggerId id = next_id(0);
  sessions_.try_emplace(id.number, context_, id, std::move(socket), [this, id] {
    end_sessions([&](const DebuggerId& each) { return each.number == id.number; });
  });
}

void Debuggers::end_sessions(const std::function<bool(const DebuggerId&)>& is_meant) {
  for (auto& [number, session] : sessions_) {
    if (is_meant(session.id())) session.finish();
  }
  std::erase_if(sessions_, [&](const auto& each) { return is_meant(each.second.id()); });
}

void Debuggers::note_stop_by_tracer(int rank, pid_t pid) {
  const auto is_its_gdb = [&](const auto& each) {
    return each.second.is_gdb() && each.second.id().rank.rank == rank;
  };
  if (traced_.contains(rank) || std::ranges::any_of(sessions_, is_its_gdb)) return;
  const DebuggerId id = next_id(rank);
  const auto on_stop = [this, id](const std::string& tracer) {
    context_.to_keyboard(
        encode(KeyboardWanted{id, KeyboardWanted::When::never, context_.host, "in " + tracer}));
  };
  traced_.try_emplace(
      rank, context_.loop, pid,
      TracerWatch::Handlers{
          .on_stop = on_stop,
          .on_resume = [this, id] { context_.to_keyboard(encode(KeyboardReturned{id})); },
          .on_detach = [this, rank] { traced_.erase(rank); }});
}

bool Debuggers::from_keyboard(const Frame& frame) {
  if (frame.type == KeyboardAnswer::type) {
    const auto answer = decode<KeyboardAnswer>(frame);
    const auto session = sessions_.find(answer.id.number);
    if (session != sessions_.end()) session->second.take(answer);
  } else if (frame.type == Keystrokes::type) {
    const auto keys = decode<Keystrokes>(frame);
    const auto session = sessions_.find(keys.id.number);
    session != sessions_.end() ? session->second.type(keys.bytes) : context_.to_keyboard(frame);
  } else {
    return false;
  }
  return true;
}

void Debuggers::rank_ended(int rank) {
  end_sessions([=](const DebuggerId& id) { return id.rank.rank == rank; });
}

void Debuggers::hang_up() {
  has_hung_up_ = true;
  end_sessions([](const DebuggerId&) { return true; });
}

bool Debuggers::has_stopped(int rank) const {
  const auto traced = traced_.find(rank);
  return (traced != traced_.end() && traced->second.is_stopped()) ||
         std::ranges::any_of(sessions_, [=](const auto& each) {
           return each.second.id().rank.rank == rank && each.second.has_stopped_program();
         });
}

}  // namespace xrun
