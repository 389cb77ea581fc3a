#include "common/text/escapes.hpp"

#include <algorithm>
#include <bit>

namespace xrun {
namespace {

using TokenKind = TerminalToken::Kind;

constexpr char escape_byte = '\x1b';

bool is_control_byte(unsigned char byte) { return byte < 0x20 || byte == 0x7f; }

size_t bytes_of_unfinished_character(std::string_view text) {
  for (size_t size = 1; size <= std::min<size_t>(3, text.size()); ++size) {
    const size_t ones = std::countl_one(static_cast<unsigned char>(text[text.size() - size]));
    if (ones != 1) return ones > size && ones <= 4 ? size : 0;
  }
  return 0;
}

TerminalToken text_token(std::string_view bytes) {
  size_t size = std::ranges::find_if(bytes, is_control_byte) - bytes.begin();
  if (size == bytes.size()) size -= bytes_of_unfinished_character(bytes);
  if (size == 0) return {TokenKind::unfinished, bytes};
  return {TokenKind::text, bytes.substr(0, size)};
}

// From `start` on, it has bytes below `lowest_last`, and then one that is not.
TerminalToken token_with_letter(TokenKind kind, std::string_view bytes, size_t start,
                                unsigned char lowest_last) {
  for (size_t at = start; at < bytes.size(); ++at) {
    const unsigned char byte = bytes[at];
    if (byte < 0x20 || byte >= 0x7f || at == TerminalToken::longest_sequence)
      return {TokenKind::broken, bytes.substr(0, at)};
    if (byte >= lowest_last) return {kind, bytes.substr(0, at + 1)};
  }
  return {TokenKind::unfinished, bytes};
}

// A line feed breaks it off, so that a stray byte cannot swallow the lines that follow.
TerminalToken string_token(std::string_view bytes) {
  for (size_t at = 2; at < bytes.size(); ++at) {
    if (bytes[at] == '\n' || at == TerminalToken::longest_string)
      return {TokenKind::broken, bytes.substr(0, at)};
    if (bytes[at] == '\a') return {TokenKind::string, bytes.substr(0, at + 1)};
    if (bytes[at] != escape_byte || at + 1 == bytes.size()) continue;
    if (bytes[at + 1] != '\\') return {TokenKind::broken, bytes.substr(0, at)};
    return {TokenKind::string, bytes.substr(0, at + 2)};
  }
  return {TokenKind::unfinished, bytes};
}

}  // namespace

TerminalToken first_token(std::string_view bytes) {
  if (!is_control_byte(bytes.front())) return text_token(bytes);
  if (bytes.front() != escape_byte) return {TokenKind::control, bytes.substr(0, 1)};
  if (bytes.size() == 1) return {TokenKind::unfinished, bytes};
  if (bytes[1] == '[') return token_with_letter(TokenKind::sequence, bytes, 2, '@');
  if (std::string_view("]PX^_").find(bytes[1]) != std::string_view::npos)
    return string_token(bytes);
  return token_with_letter(TokenKind::escape, bytes, 1, '0');
}

std::string without_escapes(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const TerminalToken token = first_token(bytes);
    if (token.bytes.front() != escape_byte) text += token.bytes;
    bytes.remove_prefix(token.bytes.size());
  }
  return text;
}

}  // namespace xrun
