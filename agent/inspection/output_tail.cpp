#include "agent/inspection/output_tail.hpp"

#include <algorithm>
#include <span>

#include "common/text/last_lines.hpp"
#include "common/text/text.hpp"
#include "common/text/traceback.hpp"

namespace xrun {
namespace {

constexpr size_t bytes_for_a_few_lines = 16 << 10;
constexpr size_t least_last_lines = 10;
// Nobody has seen these, and a C++ program gives its error above a long backtrace.
constexpr size_t last_lines_of_hidden_errors = 50;
constexpr size_t longest_last_line = 2000;
// With more than this after it, a traceback was only logged. Indented lines do not count.
constexpr std::ptrdiff_t most_lines_after_traceback = 50;

using TailLines = std::span<const std::string>;

struct TracebackPlace {
  size_t first = 0;
  size_t exception = 0;  // the last of a chain
};

struct StreamEnding {
  std::vector<std::string> lines;
  std::string exception;
  std::string shape;  // what ranks that fail alike have in common
};

std::string_view last_bytes(std::string_view text, size_t most) {
  return text.substr(text.size() - std::min(text.size(), most));
}

bool is_frame(std::string_view line) { return line.starts_with("  File "); }

// faulthandler's, whose frames follow.
bool tells_of_crash(std::string_view line) { return line.starts_with("Fatal Python error: "); }

// Python tells of errors in destructors too, mostly while it exits because of the real one.
bool tells_of_ignored_exception(std::string_view line) {
  return line.starts_with("Exception ignored ");
}

std::optional<size_t> last_heading(TailLines lines) {
  for (size_t at = lines.size(); at-- > 0;) {
    const bool is_ignored = at > 0 && tells_of_ignored_exception(lines[at - 1]);
    if ((begins_traceback(lines[at]) && !is_ignored) || tells_of_crash(lines[at])) return at;
  }
  // A huge traceback has lost its heading, and a SyntaxError has none.
  const TailLines top = lines.first(std::min<size_t>(lines.size(), 4));
  const auto frame = std::ranges::find_if(top, is_frame);
  return frame == top.end() ? std::nullopt : std::optional<size_t>(frame - top.begin());
}

std::optional<TracebackPlace> find_traceback(TailLines lines) {
  const std::optional<size_t> heading = last_heading(lines);
  if (!heading) return std::nullopt;
  TracebackPlace place{*heading, *heading};
  if (!tells_of_crash(lines[*heading])) {
    const auto exception = std::ranges::find_if_not(lines.subspan(*heading + 1), is_among_frames);
    place.exception = exception - lines.begin();
  }
  if (place.exception == lines.size()) return std::nullopt;  // the rank was stopped halfway
  const TailLines rest = lines.subspan(place.exception + 1);
  if (std::ssize(rest) - std::ranges::count_if(rest, is_indented) > most_lines_after_traceback)
    return std::nullopt;
  while (place.first > 1 && links_tracebacks(lines[place.first - 1]))
    place.first = last_heading(lines.first(place.first - 1)).value_or(place.first - 2);
  return place;
}

// After the exception come the rest of its message, and warnings that a stopped rank never gets to.
// Of these, only what is or follows an indented line counts, such as a DataLoader's own traceback.
std::string shape_of_traceback(TailLines lines, TracebackPlace place) {
  std::string shape;
  for (size_t at = place.first; at < lines.size() && !tells_of_ignored_exception(lines[at]); ++at) {
    if (at <= place.exception || is_indented(lines[at]) || is_indented(lines[at - 1]))
      shape += masked(lines[at], !is_frame(lines[at])) + "\n";
  }
  return shape;
}

// `most_lines` holds if there is no traceback.
StreamEnding read_ending(std::string_view tail, int rank, bool is_hidden, size_t most_lines) {
  const auto has = [&](std::string_view text) { return tail.find(text) != tail.npos; };
  if (!has("  File ") && !has("Traceback ")) tail = last_bytes(tail, bytes_for_a_few_lines);
  std::vector<std::string> lines;
  const std::string prefix = torch_prefix(rank);
  for (std::string& line : last_lines(tail, SIZE_MAX, longest_last_line)) {
    if (line.starts_with(prefix)) line.erase(0, prefix.size() + line.starts_with(prefix + " "));
    if (!line.empty()) lines.push_back(std::move(line));
  }
  const auto last_lines_from = [&](size_t first) {
    return std::vector(lines.begin() + static_cast<std::ptrdiff_t>(first), lines.end());
  };
  StreamEnding ending;
  size_t first = lines.size() - std::min(lines.size(), least_last_lines);
  if (const std::optional<TracebackPlace> place = find_traceback(lines)) {
    first = is_hidden ? std::min(first, place->first) : place->first;
    ending.exception = lines[place->exception];
    ending.shape = shape_of_traceback(lines, *place);
  } else {
    ending.shape = masked(join(last_lines_from(first), "\n"), true);
    first = lines.size() - std::min(lines.size(), most_lines);
  }
  ending.lines = last_lines_from(first);
  return ending;
}

}  // namespace

OutputTail::OutputTail(int rank, const StreamSetup& streams)
    : rank_(rank),
      is_hidden_(streams.hides(rank)),
      errors_(streams.are_one ? Stream::out : Stream::err) {}

size_t OutputTail::limit(Stream stream) const {
  constexpr size_t for_one_line = 2 << 10;
  return stream == errors_ || is_hidden_ ? most_bytes : for_one_line;
}

void OutputTail::add(Stream stream, std::string_view bytes) {
  last_stream_ = stream;
  std::string& kept = tails_.at(static_cast<size_t>(stream));
  const size_t most = limit(stream);
  bytes = last_bytes(bytes, most);
  if (kept.size() + bytes.size() > 2 * most || bytes.size() == most)
    kept.erase(0, kept.size() - std::min(kept.size(), most - bytes.size()));
  kept += bytes;
}

std::string_view OutputTail::tail(Stream stream) const {
  return last_bytes(tails_.at(static_cast<size_t>(stream)), limit(stream));
}

std::string OutputTail::last_line() const {
  return join(last_lines(last_bytes(tail(last_stream_), bytes_for_a_few_lines), 1), "");
}

ExitDetails OutputTail::exit_details(int status) const {
  StreamEnding errors = read_ending(tail(errors_), rank_, is_hidden_,
                                    is_hidden_ ? last_lines_of_hidden_errors : least_last_lines);
  StreamEnding output;
  if (is_hidden_ && errors_ != Stream::out)
    output = read_ending(tail(Stream::out), rank_, true, least_last_lines);
  const StreamEnding& raising = errors.exception.empty() ? output : errors;
  const StreamEnding& latest = last_stream_ == errors_ || output.lines.empty() ? errors : output;

  ExitDetails details{.rank = rank_, .status = status, .has_traceback = !raising.exception.empty()};
  details.likeness = std::hash<std::string>{}(
      details.has_traceback ? raising.shape : errors.shape + '\0' + output.shape);
  details.words.gist =
      details.has_traceback || latest.lines.empty() ? raising.exception : latest.lines.back();
  details.words.errors = std::move(errors.lines);
  details.words.output = std::move(output.lines);
  return details;
}

}  // namespace xrun
