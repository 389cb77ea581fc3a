// Values that several launchers' flags have in common. `who` is the subject of an error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

int parse_count(std::string_view who, std::string_view text, int least, int most);

bool parse_switch(std::string_view who, std::string_view text);

// Whether `text`, in any case, is one of the words, which have spaces between them.
bool is_word_of(std::string_view words, std::string_view text);

// The words of a value, by a shell's rules for quotes. Nothing is expanded.
std::vector<std::string> split_quoted(std::string_view who, std::string_view text);

}  // namespace xrun
