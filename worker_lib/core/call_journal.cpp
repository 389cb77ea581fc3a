#include "worker_lib/core/call_journal.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace xrun::worker {

CallJournal::CallJournal(const World& world) {
  const char* job_id = std::getenv("XRUN_JOB_ID");
  if (job_id == nullptr || !world.rendezvous || world.whole != nullptr) return;
  CallLog first{.rank = world.rank, .generation = world.rendezvous->welcome().scope.generation};
  std::string_view(job_id).copy(first.job_id.data(), first.job_id.size() - 1);
  file_.reset(memfd_create(CallLog::file_name, MFD_CLOEXEC));
  if (!file_ || write(file_.get(), &first, sizeof first) != sizeof first) return;
  void* shared = mmap(nullptr, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (shared == MAP_FAILED) {
    file_.reset();
    return;
  }
  log_ = static_cast<CallLog*>(shared);
}

CallJournal::~CallJournal() {
  if (log_ != &unread_) munmap(log_, sizeof(CallLog));
}

}  // namespace xrun::worker
