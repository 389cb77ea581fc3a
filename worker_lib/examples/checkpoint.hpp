// All that training needs to carry on, in a file that is either whole or not there.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "model.hpp"

namespace example {

struct Progress {
  int step = 0;  // how many are done
  std::vector<float> weights = std::vector<float>(weight_count);
  std::vector<float> velocity = std::vector<float>(weight_count);
};

class Checkpoint {
 public:
  explicit Checkpoint(std::string path) : path_(std::move(path)) {}

  // Nothing if there is no file yet. Throws if it is not a sound checkpoint of this model.
  std::optional<Progress> read() const {
    const File file(std::fopen(path_.c_str(), "rb"), std::fclose);
    if (!file && errno == ENOENT) return std::nullopt;
    if (!file) fail("cannot read");
    Record record{};
    const size_t size = std::fread(&record, 1, sizeof record, file.get());
    const bool has_more = std::fgetc(file.get()) != EOF;
    if (std::ferror(file.get())) fail("cannot read");
    if (std::memcmp(record.magic, magic, sizeof magic) != 0) refuse("is not a checkpoint of train");
    if (size != sizeof record || has_more || record.checksum != record.expected_checksum()) {
      refuse("is damaged, or is the checkpoint of another model");
    }
    return Progress{record.step,
                    {record.weights, record.weights + weight_count},
                    {record.velocity, record.velocity + weight_count}};
  }

  void write(const Progress& progress) const {
    Record record{};
    std::memcpy(record.magic, magic, sizeof magic);
    record.step = progress.step;
    std::memcpy(record.weights, progress.weights.data(), sizeof record.weights);
    std::memcpy(record.velocity, progress.velocity.data(), sizeof record.velocity);
    record.checksum = record.expected_checksum();

    // A writer that was killed may have left this.
    const std::string draft = path_ + ".part";
    unlink(draft.c_str());
    const File file(std::fopen(draft.c_str(), "wbx"), std::fclose);
    if (!file || std::fwrite(&record, sizeof record, 1, file.get()) != 1 ||
        std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 ||
        std::rename(draft.c_str(), path_.c_str()) != 0) {
      fail("cannot write");
    }
  }

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  static constexpr char magic[16] = "xrun train 1\n";

  // The file, in the host's byte order.
  struct Record {
    char magic[16];
    int32_t step;
    float weights[weight_count];
    float velocity[weight_count];
    uint32_t checksum;

    // FNV-1a of the other fields.
    uint32_t expected_checksum() const {
      const auto* bytes = reinterpret_cast<const unsigned char*>(this);
      uint32_t hash = 2166136261;
      for (size_t i = 0; i < sizeof *this - sizeof checksum; ++i)
        hash = (hash ^ bytes[i]) * 16777619;
      return hash;
    }
  };

  [[noreturn]] void fail(const char* action) const {
    const std::string cause = std::strerror(errno);
    throw std::runtime_error(std::string(action) + " the checkpoint " + path_ + ": " + cause);
  }

  [[noreturn]] void refuse(const char* fault) const {
    throw std::runtime_error(path_ + " " + fault + "; move it away, or name another file");
  }

  std::string path_;
};

}  // namespace example
