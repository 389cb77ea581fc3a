#include "launcher/status/report_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "common/text/text.hpp"

namespace xrun {

ReportFile::ReportFile(std::string_view flag, const std::string& name, bool is_rerun)
    : flag_(flag), name_(name), path_(name) {
  struct stat found {};
  const bool exists = stat(name.c_str(), &found) == 0;
  if (!exists && (errno != ENOENT || name.empty())) refuse();
  if (exists && open_stream(found)) return;
  std::error_code error;
  while (std::filesystem::is_symlink(path_, error))
    path_ = path_.parent_path() / std::filesystem::read_symlink(path_);
  draft_ = path_.parent_path() / (".xrun-report-" + random_hex(12));
  if (exists && access(path_.c_str(), W_OK) != 0) refuse();
  if (!open_draft() || unlink(draft_.c_str()) != 0) refuse();
  if (exists && is_rerun) {
    set_old_report_aside();
  } else if (exists && unlink(path_.c_str()) != 0) {
    refuse();
  }
}

bool ReportFile::would_replace(const ReportFile& other) const {
  std::error_code error;
  return !stream_ && !other.stream_ && path_.filename() == other.path_.filename() &&
         std::filesystem::equivalent(path_.parent_path() / ".", other.path_.parent_path() / ".",
                                     error);
}

void ReportFile::set_old_report_aside() const {
  for (int run = 1;; ++run) {
    const std::string kept = fmt::format("{}.{}", path_.string(), run);
    if (access(kept.c_str(), F_OK) == 0) continue;
    if (rename(path_.c_str(), kept.c_str()) != 0) refuse();
    return;
  }
}

void ReportFile::write(std::string_view text) const {
  const int error = stream_ ? write_all(stream_.get(), text) : replace_with(text);
  if (error != 0) fail("cannot write the report to {}: {}", quote(name_), errno_text(error));
}

void ReportFile::refuse() const {
  const int error = errno;
  refuse_input("{}: cannot write {}: {}", flag_, quote(name_), errno_text(error));
}

bool ReportFile::open_stream(const struct stat& target) {
  // /dev/stdout may well lead to the job's log, which must not be replaced.
  for (const int own : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat file {};
    if (fstat(own, &file) != 0 || file.st_dev != target.st_dev || file.st_ino != target.st_ino)
      continue;
    stream_.reset(fcntl(own, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!stream_) refuse();
    return true;
  }
  const bool is_descriptor = name_.starts_with("/dev/fd/") || name_.starts_with("/proc/");
  if (S_ISREG(target.st_mode) && !is_descriptor) return false;
  stream_.reset(open(name_.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
  if (!stream_) refuse();
  return true;
}

Fd ReportFile::open_draft() const {
  return Fd(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

int ReportFile::replace_with(std::string_view text) const {
  const Fd draft = open_draft();
  if (!draft) return errno;
  int error = write_all(draft.get(), text);
  if (error == 0 && (fsync(draft.get()) != 0 || rename(draft_.c_str(), path_.c_str()) != 0))
    error = errno;
  if (error != 0) unlink(draft_.c_str());
  return error;
}

}  // namespace xrun
