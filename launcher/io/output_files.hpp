#pragma once

#include <map>

#include "common/os/fd.hpp"
#include "rendezvous/protocol/job_messages.hpp"

namespace xrun {

// DIR/rank.N/stdout and stderr. Its calls block, and throw when a file cannot be written.
class OutputFiles {
 public:
  // Makes the files, empty.
  OutputFiles(std::string directory, int ranks);

  void append(const Output& output);

 private:
  std::string folder_of(int rank) const;
  std::string path_of(int rank, Stream stream) const;

  std::string directory_;
  std::map<std::string, Fd> open_;
};

}  // namespace xrun
