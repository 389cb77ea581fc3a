// A ticket that waits in a shared folder for its task. It holds the job's key, and so must not
// outlast the launcher, however that ends.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "common/os/fd.hpp"

namespace xrun {

// A process that removes ticket files if this one ends without destroying this object.
class TicketSweeper {
 public:
  explicit TicketSweeper(std::string folder);
  TicketSweeper(const TicketSweeper&) = delete;
  TicketSweeper& operator=(const TicketSweeper&) = delete;
  ~TicketSweeper();

  const std::string& folder() const { return folder_; }
  // A name in the folder that is swept.
  std::string new_path();

 private:
  std::string folder_;
  std::string prefix_;
  int paths_ = 0;
  Fd lifeline_;
  pid_t pid_ = 0;
};

// Destruction removes the file.
class TicketFile {
 public:
  // Throws unless the file is written and private.
  TicketFile(std::shared_ptr<TicketSweeper> sweeper, const std::string& ticket);
  TicketFile(const TicketFile&) = delete;
  TicketFile& operator=(const TicketFile&) = delete;
  ~TicketFile();

  const std::string& path() const { return path_; }

 private:
  [[noreturn]] void refuse(const std::string& reason) const;

  std::shared_ptr<TicketSweeper> sweeper_;
  std::string path_;
};

}  // namespace xrun
