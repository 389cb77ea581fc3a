#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "common/os/random.hpp"

// A folder that stands for a home directory, and goes away with the test.
class ScratchHome {
 public:
  ScratchHome() { std::filesystem::create_directory(path); }
  ScratchHome(const ScratchHome&) = delete;
  ScratchHome& operator=(const ScratchHome&) = delete;
  ~ScratchHome() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  // Returns the file's path.
  std::string write(const std::string& name, const std::string& text, int mode = 0600) const {
    const std::filesystem::path file = path + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
    std::filesystem::permissions(file, static_cast<std::filesystem::perms>(mode));
    return file;
  }

  const std::string path =
      std::filesystem::temp_directory_path() / ("xrun-ssh-" + xrun::random_hex(16));
};
