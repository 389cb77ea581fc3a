#include "launcher/cli/foreign/yaml_settings.hpp"

#include <yaml.h>

#include <cerrno>
#include <memory>
#include <set>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/os/lazy_library.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

// libyaml's time grows with the square of the nesting.
constexpr size_t largest_file = 16 << 10;

std::string origin_of(const std::string& path, const yaml_mark_t& mark) {
  return fmt::format("{} line {}", quote(path), mark.line + 1);
}

std::string text_of(const yaml_node_t& scalar) {
  return {reinterpret_cast<const char*>(scalar.data.scalar.value), scalar.data.scalar.length};
}

bool is_null(const yaml_node_t& node) {
  if (node.type != YAML_SCALAR_NODE || node.data.scalar.style != YAML_PLAIN_SCALAR_STYLE) {
    return false;
  }
  const std::string text = to_lower(text_of(node));
  return text.empty() || text == "~" || text == "null";
}

// The size of what precedes a value or a comment: indentation, and perhaps "name:" and its spaces.
size_t syntax_size(std::string_view line) {
  const std::string plain = without_lookalikes(line) + ' ';
  if (trim(plain).empty() || trim(plain).starts_with('#')) return line.size();
  const size_t colon = plain.find_first_not_of(" _abcdefghijklmnopqrstuvwxyz");
  if (colon == std::string::npos || plain.compare(colon, 2, ": ") != 0) return 0;
  const std::string_view rest = trim(std::string_view(plain).substr(colon + 1));
  if (rest.empty() || rest.starts_with('#')) return line.size();
  // After an ordinary space the value begins, with whatever character.
  size_t size = line.find(':') + 1;
  while (const auto found = lookalike_at_start(line.substr(size))) size += found->size;
  return size;
}

// Text that was pasted from a web page is indented with no-break spaces.
std::string with_plain_syntax(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    const size_t size = syntax_size(line);
    lines.push_back(without_lookalikes(line.substr(0, size)).append(line.substr(size)));
  }
  return join(lines, "\n");
}

class Document {
 public:
  // The parser's next one.
  Document(yaml_parser_t& parser, const std::string& path) : path_(path) {
    if (XRUN_LAZY(yaml, yaml_parser_load)(&parser, &document_) != 0) return;
    refuse_input(
        "{} is not YAML: {}",
        parser.error == YAML_READER_ERROR ? quote(path) : origin_of(path, parser.problem_mark),
        parser.problem != nullptr ? parser.problem : "out of memory");
  }
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  ~Document() { XRUN_LAZY(yaml, yaml_document_delete)(&document_); }

  std::vector<YamlSetting> settings() {
    std::vector<YamlSetting> found;
    const yaml_node_t* root = XRUN_LAZY(yaml, yaml_document_get_root_node)(&document_);
    if (root != nullptr && !is_null(*root)) collect(*root, "", found);
    return found;
  }

 private:
  void collect(const yaml_node_t& mapping, const std::string& prefix,
               std::vector<YamlSetting>& found) {
    if (mapping.type != YAML_MAPPING_NODE) {
      refuse_input("{} is not like 'name: value'", origin_of(path_, mapping.start_mark));
    }
    std::set<std::string> keys;
    const auto& pairs = mapping.data.mapping.pairs;
    for (const yaml_node_pair_t* pair = pairs.start; pair != pairs.top; ++pair) {
      const yaml_node_t& name = *XRUN_LAZY(yaml, yaml_document_get_node)(&document_, pair->key);
      const yaml_node_t& value = *XRUN_LAZY(yaml, yaml_document_get_node)(&document_, pair->value);
      const std::string origin = origin_of(path_, name.start_mark);
      if (name.type != YAML_SCALAR_NODE) refuse_input("{} is not like 'name: value'", origin);
      const std::string key = prefix + text_of(name);
      if (!keys.insert(key).second) refuse_input("{} repeats {}", origin, quote(key));
      if (value.type == YAML_MAPPING_NODE && prefix.empty()) {
        collect(value, key + ".", found);
      } else if (value.type == YAML_SCALAR_NODE && found.size() < most_settings) {
        found.push_back(
            {key, is_null(value) ? std::nullopt : std::optional(text_of(value)), origin});
      } else if (value.type == YAML_SCALAR_NODE) {
        refuse_input("{} has more than {} settings, which is the limit", quote(path_),
                     most_settings);
      } else {
        refuse_input("{}: {} must be a single value", origin, quote(key));
      }
    }
  }

  static constexpr size_t most_settings = 1000;  // aliases could multiply them

  const std::string& path_;
  yaml_document_t document_{};
};

}  // namespace

std::vector<YamlSetting> read_yaml_settings(const std::string& path) {
  const std::optional<std::string> bytes = read_file(path, largest_file);
  if (!bytes && errno == EFBIG) {
    refuse_input("{} is larger than {} KiB, which is the limit", quote(path), largest_file >> 10);
  }
  if (!bytes) {
    const int code = errno;
    refuse_input("cannot read {}: {}", quote(path), errno_text(code));
  }
  const std::string text = with_plain_syntax(decode_text(*bytes, quote(path)));

  yaml_parser_t parser;
  if (XRUN_LAZY(yaml, yaml_parser_initialize)(&parser) == 0) fail("libyaml cannot start");
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> owner(
      &parser, XRUN_LAZY(yaml, yaml_parser_delete));
  XRUN_LAZY(yaml, yaml_parser_set_input_string)
  (&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  std::vector<YamlSetting> settings = Document(parser, path).settings();
  while (parser.stream_end_produced == 0) {
    const std::vector<YamlSetting> more = Document(parser, path).settings();
    if (!more.empty()) refuse_input("{} begins a second document", more.front().origin);
  }
  if (settings.empty()) refuse_input("{} holds no settings", quote(path));
  return settings;
}

}  // namespace xrun
