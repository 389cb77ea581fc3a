#include "launcher/cli/settings/config_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// What the JSON library neither allows nor tells.
struct Outline {
  std::vector<size_t> key_places;
  bool is_blank = true;
};

void make_plain_at(std::string& text, size_t at) {
  while (const auto found = lookalike_at_start(std::string_view(text).substr(at))) {
    text.replace(at, found->size, found->plain);
  }
}

// Outside strings, pasted characters become plain ones. Commenting out a last member leaves a comma
// behind, so such commas become spaces.
Outline tidy_syntax(std::string& text) {
  Outline outline;
  size_t previous = std::string::npos;  // where the last token began
  bool comma_follows_value = false;
  for (size_t at = 0; at < text.size(); ++at) {
    make_plain_at(text, at);
    if (at == text.size()) break;
    const char letter = text[at];
    if (text.compare(at, 2, "//") == 0) {
      while (at < text.size() && text[at] != '\n') make_plain_at(text, ++at);
    } else if (text.compare(at, 2, "/*") == 0 && text.find("*/", at + 2) != std::string::npos) {
      at = text.find("*/", at + 2) + 1;
    } else if (letter != ' ' && letter != '\t' && letter != '\n') {
      if (letter == ':') outline.key_places.push_back(previous);
      if (comma_follows_value && (letter == '}' || letter == ']')) text[previous] = ' ';
      comma_follows_value =
          letter == ',' && !outline.is_blank && text[previous] != '{' && text[previous] != '[';
      outline.is_blank = false;
      previous = at;
      if (letter != '"') continue;
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
  }
  return outline;
}

// Takes the library's events. Nesting is refused as soon as it is deeper than any setting's.
class ConfigReader {
 public:
  using Kind = ConfigEntry::Kind;

  ConfigReader(const std::string& path, const std::string& text, const Outline& outline)
      : path_(path), text_(text), outline_(outline) {}

  bool null() { return take(Kind::null, ""); }
  bool boolean(bool value) { return take(Kind::boolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return take(Kind::scalar, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return take(Kind::scalar, std::to_string(value)); }
  bool number_float(double, const std::string& written) { return take(Kind::scalar, written); }
  bool string(const std::string& value) { return take(Kind::scalar, value); }
  bool binary(nlohmann::json::binary_t&) { return false; }

  bool start_object(size_t) {
    if (depth_ > 1) refuse_nesting();
    if (++depth_ == 2) entries.back().kind = Kind::object;
    return true;
  }

  bool start_array(size_t) {
    if (depth_ != 1) refuse_nesting();
    ++depth_;
    entries.back().kind = Kind::list;
    return true;
  }

  bool end_object() { return --depth_ >= 0; }
  bool end_array() { return end_object(); }

  bool key(const std::string& name) {
    const size_t place = keys_ < outline_.key_places.size() ? outline_.key_places[keys_] : 0;
    ++keys_;
    (depth_ == 1 ? entries : entries.back().members)
        .push_back({origin_at(place), without_lookalikes(name)});
    return true;
  }

  bool parse_error(size_t place, const std::string&, const std::exception& error) {
    // The library's text has its own code and position first, and raw bytes of the file last.
    std::string_view reason = error.what();
    const size_t dash = reason.find(" - ");
    reason.remove_prefix(dash != std::string::npos ? dash + 3 : reason.find("] ") + 2);
    const size_t last_read = std::min(reason.find("; last read"), size_t{200});
    const size_t at = std::min(place, text_.size()) - 1;
    const size_t start = at == 0 ? 0 : text_.rfind('\n', at - 1) + 1;
    refuse_input("{} is not JSON ({}): {}", origin_at(at), reason.substr(0, last_read),
                 quote(trim(std::string_view(text_).substr(start, text_.find('\n', at) - start))));
  }

  std::vector<ConfigEntry> entries;

 private:
  bool take(Kind kind, const std::string& text) {
    if (depth_ == 0) refuse_nesting();
    const bool in_list = depth_ == 2 && entries.back().kind == Kind::list;
    ConfigEntry& entry = depth_ == 1 || in_list ? entries.back() : entries.back().members.back();
    if (text.find('\0') != std::string::npos) {
      refuse_input("{}: {} holds a null character", entry.origin, quote(entry.key));
    }
    if (in_list && (kind != Kind::scalar || text.empty())) refuse_nesting();
    if (!in_list) entry.kind = kind;
    entry.text += entry.text.empty() ? text : "," + text;
    return true;
  }

  [[noreturn]] void refuse_nesting() const {
    if (depth_ == 0) {
      refuse_input("{} must hold an object, such as {{\"tag-output\": true}}", quote(path_));
    }
    refuse_input("{}: {} may hold only plain values", entries.back().origin,
                 quote(entries.back().key));
  }

  std::string origin_at(size_t place) const {
    const auto before = std::string_view(text_).substr(0, place);
    return fmt::format("{} line {}", quote(path_), std::ranges::count(before, '\n') + 1);
  }

  const std::string& path_;
  const std::string& text_;
  const Outline& outline_;
  int depth_ = 0;
  size_t keys_ = 0;
};

}  // namespace

std::vector<ConfigEntry> parse_config_file(const std::string& path, const std::string& bytes) {
  std::string text = decode_text(bytes, quote(path));
  text.erase(text.find_last_not_of(" \t\n") + 1);  // so that an early end is blamed on a real line
  const Outline outline = tidy_syntax(text);
  if (outline.is_blank) return {};
  ConfigReader reader(path, text, outline);
  nlohmann::json::sax_parse(text, &reader, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  return std::move(reader.entries);
}

}  // namespace xrun
