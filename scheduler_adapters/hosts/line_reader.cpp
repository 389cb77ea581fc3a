#include "scheduler_adapters/hosts/line_reader.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"

namespace xrun {
namespace {

std::string_view content_of(std::string_view line) {
  if (line.size() > max_line_length) refuse_input("longer than {} bytes", max_line_length);
  return trim(line.substr(0, std::min(line.find('#'), line.find("//"))));
}

}  // namespace

std::string read_text_file(const std::string& path, std::string_view origin) {
  const auto bytes = read_file(path, max_file_mebibytes << 20);
  if (bytes) return decode_text(*bytes, origin);
  const int cause = errno;
  if (cause == EFBIG) {
    refuse_input("{} is larger than {} MiB, which is the limit", origin, max_file_mebibytes);
  }
  refuse_input("cannot read {}: {}", origin, errno_text(cause));
}

void read_lines(const std::string& path, std::string_view origin,
                const std::function<void(std::string_view line)>& take_line) {
  take_lines(read_text_file(path, origin), origin, take_line);
}

void take_lines(std::string_view text, std::string_view origin,
                const std::function<void(std::string_view line)>& take_line) {
  const std::string plain = without_lookalikes(text);
  std::string_view rest = plain;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    try {
      const std::string_view content = content_of(line);
      if (!content.empty()) take_line(content);
    } catch (const Error& error) {
      refuse_input("{}, line {}, {}: {}", origin, number, quote(trim(line)), error.what());
    }
  }
}

std::vector<Host> read_host_lines(std::string_view kind, std::string_view path,
                                  const LineParser& parse_line) {
  const std::string origin = fmt::format("{} {}", kind, quote(path));
  HostTally tally;
  read_lines(std::string(path), origin, [&](std::string_view line) { parse_line(line, tally); });
  return std::move(tally).finish(origin);
}

void add_one_slot(std::string_view line, HostTally& tally) { tally.add(line, 1); }

}  // namespace xrun
