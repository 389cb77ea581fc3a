#include "scheduler_adapters/pbs/ticket_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"

namespace xrun {

TicketSweeper::TicketSweeper(std::string folder)
    : folder_(std::move(folder)),
      prefix_(fmt::format("{}/.xrun-ticket-{}-", folder_, random_hex(24))) {
  constexpr const char* script =
      R"(trap '' HUP INT QUIT TERM USR1 USR2; read -r _; command -p rm -f "$1"*)";
  Pipe lifeline = make_pipe();
  const Fd null = open_dev_null();
  pid_ = spawn({.argv = {"/bin/sh", "-c", script, "sh", prefix_},
                .input = lifeline.read_end.get(),
                .output = null.get(),
                .errors = null.get(),
                .new_session = true});
  lifeline_ = std::move(lifeline.write_end);
}

TicketSweeper::~TicketSweeper() {
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

std::string TicketSweeper::new_path() { return prefix_ + std::to_string(paths_++); }

TicketFile::TicketFile(std::shared_ptr<TicketSweeper> sweeper, const std::string& ticket)
    : sweeper_(std::move(sweeper)), path_(sweeper_->new_path()) {
  Fd file(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) refuse(errno_text(errno));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    refuse("files there are not private");
  if (const int error = write_all(file.get(), ticket)) refuse(errno_text(error));
  // A network file system reports a full disk only now.
  if (close(file.release()) != 0) refuse(errno_text(errno));
}

TicketFile::~TicketFile() { unlink(path_.c_str()); }

void TicketFile::refuse(const std::string& reason) const {
  unlink(path_.c_str());
  fail("cannot write the ticket for pbs_tmrsh in {}: {}", quote(sweeper_->folder()), reason);
}

}  // namespace xrun
