// The units in which ranks' output is compared.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/rank_set.hpp"

namespace xrun {

// A line, or a traceback from its heading to its exception. It is the same whichever rank wrote it.
class Passage {
 public:
  struct Hash {
    size_t operator()(const Passage& passage) const { return passage.hash_; }
  };

  // `context` tells which line this one continues, and is 0 if it begins something new.
  Passage(std::string text, size_t context);

  size_t hash() const { return hash_; }
  size_t size() const { return text_.size(); }
  int lines() const;
  bool is_blank() const { return text_ == "\n"; }
  bool is_continuation() const { return context_ != 0; }
  // It is a message by itself, whereas "done" or "-----" takes its meaning from the lines above.
  bool stands_alone() const;
  // Exactly as one rank wrote it, or for several ranks without PyTorch's prefix.
  std::string text_of(const RankSet& ranks) const;
  // A short piece, by which a reader can find it again.
  std::string excerpt() const;

  bool operator==(const Passage&) const = default;

 private:
  size_t hash_;
  size_t context_;
  std::string text_;  // with a NUL where the rank's own prefix was
};

// Makes passages of one rank's lines.
class PassageCutter {
 public:
  static constexpr size_t longest_line = 16 << 10;
  static constexpr size_t longest_traceback = 64 << 10;

  explicit PassageCutter(int rank);

  // Whole, not huge, and with no controls but tabs, colours and links.
  static bool is_plain_line(std::string_view line);
  // The line must be plain. It gives nothing while a traceback goes on.
  std::optional<Passage> add(std::string_view line);
  size_t unfinished_bytes() const { return unfinished_.size(); }
  Passage take_unfinished();

 private:
  std::string prefix_;
  std::string unfinished_;
  size_t context_ = 0;  // of the unfinished passage
  size_t last_head_ = 0;
  bool awaits_chained_traceback_ = false;
};

}  // namespace xrun
