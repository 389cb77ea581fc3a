#include "launcher/io/output_files.hpp"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {

void OutputFiles::make_folder(const std::string& path) const {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) refuse_input("{}: cannot make {}: {}", flag_, quote(path), error.message());
}

void OutputFiles::make(const std::string& path) {
  if (made_.contains(path)) return;
  make_folder(path.substr(0, path.rfind('/')));
  const int emptying = keeps_contents_ ? 0 : O_TRUNC;
  if (!Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | emptying, 0666))) {
    const int code = errno;
    refuse_input("{}: cannot make {}: {}", flag_, quote(path), errno_text(code));
  }
  made_.insert(path);
}

void OutputFiles::append(const std::string& path, std::string_view bytes) {
  constexpr size_t most_open = 256;
  make(path);
  if (open_.size() == most_open && !open_.contains(path)) open_.erase(open_.begin());
  Fd& file = open_[path];
  if (!file) file.reset(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (const int error = file ? write_all(file.get(), bytes) : errno) {
    fail("cannot write to {}: {}", quote(path), errno_text(error));
  }
}

}  // namespace xrun
