#include "rendezvous/pmix/join.hpp"

#include <pthread.h>

#include <cstdio>

#include "common/error.hpp"
#include "rendezvous/client/interruption.hpp"
#include "rendezvous/pmix/session.hpp"

namespace xrun::pmix {
namespace {

// PMIx is used only once, so this lasts until the process ends.
struct PmixProcess {
  std::mutex mutex;
  std::exception_ptr failure;
  bool has_joined = false;
  std::shared_ptr<Session> session;
  peer::PeerGroup group;
};

// A forked child starts afresh, as if it were the rank's next program.
PmixProcess*& this_process() {
  static PmixProcess* process = [] {
    pthread_atfork(nullptr, nullptr, [] {
      this_process()->group.close();
      this_process() = new PmixProcess;
    });
    return new PmixProcess;
  }();
  return process;
}

// After a failed init the other ranks may be waiting for this one, or one may be stuck for good,
// and only the launcher can end them. By now the program has had its say.
void close_session_at_exit() {
  const PmixProcess& process = *this_process();
  if (!process.session || !process.session->is_open()) return;
  const Uninterrupted at_exit;
  try {
    if (!process.failure) return process.session->finalize();
    std::fflush(nullptr);
    process.session->end_job(exit_status::own_failure);
  } catch (const std::exception&) {
    return;  // the launcher sees the connection close, which tells it as much
  }
}

}  // namespace

bool is_offered(const Environment& environment) {
  return environment.contains("PMIX_NAMESPACE") && environment.contains("PMIX_RANK");
}

peer::JoinResult join_world(const Environment& environment, std::string_view call,
                            const std::function<void(int size)>& check_size) {
  PmixProcess& process = *this_process();
  const std::lock_guard lock(process.mutex);
  if (process.failure) std::rethrow_exception(process.failure);
  if (std::exchange(process.has_joined, true)) return process.group.open_next_generation();
  try {
    process.session =
        std::make_shared<Session>(environment, peer::Settings::init_timeout_in(environment), call);
    std::atexit(close_session_at_exit);
    check_size(process.session->size());
    process.group.join(environment, process.session, call);
  } catch (const Interrupted&) {
    process.failure = std::make_exception_ptr(
        Aborted(AbortCause::requested, fmt::format("an earlier {} was interrupted", call)));
    throw;
  } catch (const std::exception&) {
    process.failure = std::current_exception();
    throw;
  }
  return process.group.open_next_generation();
}

}  // namespace xrun::pmix
