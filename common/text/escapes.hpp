// The pieces of what a program writes to a terminal (ECMA-48).
#pragma once

#include <string>
#include <string_view>

namespace xrun {

struct TerminalToken {
  enum class Kind {
    text,
    control,     // one byte, such as a line feed
    escape,      // ESC and a letter
    sequence,    // ESC [, parameters and a letter
    string,      // such as a window's title or a link, with its terminator
    broken,      // cut off by a byte that cannot be part of it, or too long
    unfinished,  // all that is left; more bytes would tell
  };
  static constexpr size_t longest_sequence = 256;
  static constexpr size_t longest_string = 1 << 20;

  Kind kind{};
  std::string_view bytes;  // never empty

  // Of a sequence.
  std::string_view parameters() const { return bytes.substr(2, bytes.size() - 3); }
};

// `bytes` must not be empty. Text does not end inside a UTF-8 character.
TerminalToken first_token(std::string_view bytes);

// Leaves text and control bytes, without colours and movements of the cursor.
std::string without_escapes(std::string_view bytes);

}  // namespace xrun
