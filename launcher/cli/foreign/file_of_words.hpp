// A file with parts of a command line, as for --app, -configfile and --tune.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun {

struct WordsOfLine {
  std::string origin;  // "program file 'app', line 3"
  std::vector<std::string> words;
};

// Words are quoted as in a shell. A word that begins with '#' begins a comment, and a line that
// ends with a backslash goes on.
std::vector<WordsOfLine> read_file_of_words(const std::string& path, std::string_view kind);

}  // namespace xrun
