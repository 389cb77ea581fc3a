#include "launcher/io/output_files.hpp"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {

OutputFiles::OutputFiles(std::string directory, int ranks) : directory_(std::move(directory)) {
  for (int rank = 0; rank < ranks; ++rank) {
    std::error_code error;
    std::filesystem::create_directories(folder_of(rank), error);
    if (error) {
      refuse_input("--output-dir: cannot make {}: {}", quote(folder_of(rank)), error.message());
    }
    for (const Stream stream : {Stream::out, Stream::err}) {
      const std::string path = path_of(rank, stream);
      if (Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666))) continue;
      const int code = errno;
      refuse_input("--output-dir: cannot make {}: {}", quote(path), errno_text(code));
    }
  }
}

void OutputFiles::append(const Output& output) {
  constexpr size_t most_open = 256;
  const std::string path = path_of(output.rank, output.stream);
  if (open_.size() == most_open && !open_.contains(path)) open_.erase(open_.begin());
  Fd& file = open_[path];
  if (!file) file.reset(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (const int error = file ? write_all(file.get(), output.bytes) : errno) {
    fail("cannot write to {}: {}", quote(path), errno_text(error));
  }
}

std::string OutputFiles::folder_of(int rank) const {
  return fmt::format("{}/rank.{}", directory_, rank);
}

std::string OutputFiles::path_of(int rank, Stream stream) const {
  return folder_of(rank) + (stream == Stream::out ? "/stdout" : "/stderr");
}

}  // namespace xrun
