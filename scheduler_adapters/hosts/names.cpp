#include "scheduler_adapters/hosts/names.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/net/socket.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"

namespace xrun {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

void check_name(std::string_view name, std::string_view kind, std::string_view punctuation) {
  if (name.empty()) refuse_input("the {} name is missing", kind);
  if (name.size() > max_name_length) {
    refuse_input("{} name {} is longer than {} characters", kind, quote(name), max_name_length);
  }
  for (const char c : name) {
    if (is_word_character(c) || punctuation.find(c) != std::string_view::npos) continue;
    // Said in words, since a typographic dash looks just like the plain one.
    const bool ascii = static_cast<unsigned char>(c) < 0x80;
    refuse_input("{} name {} may not contain {}", kind, quote(name),
                 ascii ? quote({&c, 1}) : "a character outside ASCII");
  }
  if (!is_word_character(name.front())) {
    refuse_input("{} name {} may not begin with {}", kind, quote(name), quote(name.substr(0, 1)));
  }
}

}  // namespace

void check_host_name(std::string_view name) {
  if (name.find(':') == std::string_view::npos) {
    check_name(name, "host", ".-");
  } else if (name.find_first_not_of("0123456789abcdefABCDEF:.") != std::string_view::npos ||
             !IpAddress::parse(name)) {
    refuse_input("{} is neither a host name nor an IPv6 address", quote(name));
  }
}

// Directory services give out names like "ana@corp.example".
void check_user_name(std::string_view name) { check_name(name, "user", ".-@"); }

bool is_digits(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), is_digit);
}

}  // namespace xrun
