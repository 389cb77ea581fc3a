#pragma once

#include <map>
#include <set>
#include <string>

#include "common/os/fd.hpp"

namespace xrun {

// Files that get the ranks' output. Its calls block, and throw when a file cannot be written.
class OutputFiles {
 public:
  // Errors name the flag that asked for the files.
  explicit OutputFiles(std::string flag) : flag_(std::move(flag)) {}

  // From now on, a file that exists is not emptied.
  void keep_contents() { keeps_contents_ = true; }
  void make_folder(const std::string& path) const;
  // The first time for each path, these make the file and its folder, or empty it.
  void make(const std::string& path);
  void append(const std::string& path, std::string_view bytes);

 private:
  std::string flag_;
  bool keeps_contents_ = false;
  std::set<std::string> made_;
  std::map<std::string, Fd> open_;
};

}  // namespace xrun
