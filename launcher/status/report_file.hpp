#pragma once

#include <sys/stat.h>

#include <filesystem>

#include "common/os/fd.hpp"

namespace xrun {

// Where --report or --report-html goes. A file appears whole or not at all; a pipe or device is
// just written to.
class ReportFile {
 public:
  // Refuses a path that cannot be written. Removes an old report, which would pass for this job's
  // if xrun were killed. If that is from an earlier run of this job, it becomes NAME.1, NAME.2 ...
  ReportFile(std::string_view flag, const std::string& name, bool is_rerun);

  bool is_stream() const { return static_cast<bool>(stream_); }
  bool would_replace(const ReportFile& other) const;

  void write(std::string_view text) const;

 private:
  [[noreturn]] void refuse() const;

  bool open_stream(const struct stat& target);

  void set_old_report_aside() const;

  Fd open_draft() const;

  int replace_with(std::string_view text) const;

  std::string_view flag_;
  std::string name_;
  std::filesystem::path path_;
  std::filesystem::path draft_;
  Fd stream_;
};

}  // namespace xrun
