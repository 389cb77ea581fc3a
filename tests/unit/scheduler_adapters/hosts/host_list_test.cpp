#include <algorithm>
#include <cctype>
#include <random>

#include "scheduler_adapters/hosts/host_tally.hpp"
#include "scheduler_adapters/hosts/input_limits.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"

namespace xrun {
namespace {

using namespace std::string_literals;

std::string from_file(std::string_view content) {
  return summary(read_hostfile(MemoryFile(content).path()));
}

std::string file_refusal(std::string_view content) {
  return refusal([&] { from_file(content); });
}

std::string option_refusal(std::string_view list) {
  return refusal([&] { parse_host_option(list); });
}

std::string encode(std::u16string_view text, int unit_size, bool big_endian) {
  std::string bytes;
  for (const char32_t unit : text) {
    for (int i = 0; i < unit_size; ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? unit_size - 1 - i : i));
    }
  }
  return bytes;
}

TEST_CASE("hostfile spellings") {
  CHECK(from_file("a\nb slots = 2\nc:3\nA:4") == "a:5 b:2 c:3");
  CHECK(from_file("a:4 binding=user:0,1 ifhn=a-ib user=ana") == "ana@a:4");
  CHECK(from_file("a max-slots=5\nb cpu=2 max_slots=0 // old\nc slots=0") == "a:5 b:2");
  CHECK(from_file("n[1-2] username=ana@corp.example") ==
        "ana@corp.example@n1:1 ana@corp.example@n2:1");
  CHECK(from_file("a\nana@a\nana@a") == "ana@a:3");
}

TEST_CASE("-H spellings") {
  CHECK(summary(parse_host_option("ana@n[1,3]:2, b,")) == "ana@n1:2 ana@n3:2 b:1");
  CHECK(summary(parse_host_option("[::1]:2,::1,ana@[::2]")) == "::1:3 ana@::2:1");
  CHECK(summary(parse_host_option("\u200Ba:2,\u00A0b,\r\n")) == "a:2 b:1");
  CHECK_THAT(option_refusal(""), Mentions("-H names no hosts"));
  CHECK_THAT(option_refusal("ana@a,bo@A"), Mentions("two users, 'ana' and 'bo'"));
}

TEST_CASE("repeats are found among many hosts") {
  CHECK(summary(parse_host_option("n[1-5000],N[1-5000]:2")) ==
        summary(parse_host_option("n[1-5000]:3")));
}

TEST_CASE("a bad line is refused with file, line and text") {
  const std::string line = GENERATE(
      "b slost=4", "b slots", "b slots=", "b slots=1.5", "b slots=+1", "b 4", "b c", "b,c",
      "b:", "b: 4", ":4", "b:2:2", "b:2 slots=3", "b slots=2 max_slots=1", "slots=4", "4", "@b",
      "ana@b user=bo", "b port=0", "b port=1 port=2", "b ifhn= slots=4", "^b", "[::1", "[::1]2");
  const MemoryFile file("# pool\r\na\r\n" + line + "\r\n");
  CHECK_THAT(refusal([&] { read_hostfile(file.path()); }),
             Mentions(fmt::format("hostfile '{}', line 3, '{}': ", file.path(), line)));
}

TEST_CASE("a hostfile reads alike however it was saved") {
  const std::string content = GENERATE(
      "a slots=2\rb slots=3\r"s, "a slots=2\r\r\nb slots=3\r\n\x1A"s, "a\tslots=2\nb slots=3\x1A"s,
      "\uFEFFa slots=2\n\uFEFFb slots=3"s, "a\u00A0slots=2\u200B\u2028b\u3000slots=3"s,
      "a\u2009slots=2 # caf\u00E9\u0085 x\n\u2060b\u200D slots=3 # \U00020BB7"s);
  CHECK(from_file(content) == "a:2 b:3");
}

TEST_CASE("UTF-16 and UTF-32 are read if a byte-order mark declares them") {
  const int unit_size = GENERATE(2, 4);
  const bool big_endian = GENERATE(false, true);
  const std::u16string_view text = u"\uFEFFa\u00A0slots=2 # \u0D0A x\r\nb slots=3\r\n";
  CHECK(from_file(encode(text, unit_size, big_endian)) == "a:2 b:3");
  CHECK_THAT(file_refusal(encode(u"a\nb\n", unit_size, big_endian)),
             Mentions("without a byte-order mark"));
}

TEST_CASE("bytes that are not in the file's encoding are refused, even in a comment") {
  CHECK_THAT(file_refusal("a\rb # caf\xE9\n"), Mentions("line 2 is not UTF-8 (byte 0xE9)"));
  CHECK_THAT(file_refusal("a\xA0slots=2"), Mentions("line 1 is not UTF-8 (byte 0xA0)"));
  CHECK_THAT(file_refusal("a # \xC0\xAD"), Mentions("not UTF-8"));
  CHECK_THAT(file_refusal("a\n# \xE2\x80"), Mentions("line 2 is not UTF-8"));
  CHECK_THAT(file_refusal(encode(u"\uFEFFa\n# \xD800 x", 2, true)),
             Mentions("line 2 is not UTF-16BE"));
}

TEST_CASE("a file that mixes encodings is refused") {
  CHECK_THAT(file_refusal("aa\n# x" + encode(u"b\n", 2, false)), Mentions("two encodings"));
  CHECK_THAT(file_refusal(encode(u"\uFEFFa\n", 2, false) + "bb\n"), Mentions("line 2"));
}

TEST_CASE("a hostfile may be a pipe, but not a directory or an endless device") {
  Pipe pipe = make_pipe();
  REQUIRE(write_all(pipe.write_end.get(), "a:2\n") == 0);
  pipe.write_end.reset();
  CHECK(summary(read_hostfile(fmt::format("/proc/self/fd/{}", pipe.read_end.get()))) == "a:2");
  CHECK_THAT(refusal([] { read_hostfile("/"); }), Mentions("'/': Is a directory"));
  CHECK_THAT(refusal([] { read_hostfile("/dev/zero"); }), Mentions("64 MiB"));
}

TEST_CASE("limits hold exactly") {
  const std::string longest(max_name_length, 'a');
  CHECK(option_refusal(longest).empty());
  CHECK_THAT(option_refusal(longest + "a"), Mentions("longer than 253"));
  CHECK_THAT(option_refusal(longest + "[1-1000000]"), Mentions("longer than 253"));
  CHECK(option_refusal("n[1-1000]:1000000").empty());
  CHECK_THAT(option_refusal("n[1-1000]:1000000,m"), Mentions("slots in all"));
  CHECK_THAT(option_refusal("a:1000000,a"), Mentions("more than 1000000 slots"));
  CHECK_THAT(option_refusal("n[1-1000000],m"), Mentions("entry 'm': more than 1000000 hosts"));
  CHECK_THAT(file_refusal(std::string(max_line_length + 1, '#')), Mentions("longer than"));

  HostTally tally;
  for (int i = 0; i < max_host_mentions; ++i) tally.add("a", 0);
  CHECK_THAT(refusal([&] { tally.add("a", 0); }), Mentions("times in all"));
}

bool is_harmless(std::string_view name) {
  return !name.starts_with('-') && std::all_of(name.begin(), name.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("._-:@").find(c) != std::string_view::npos;
  });
}

TEST_CASE("no accepted name can be an option or shell syntax") {
  const std::vector<std::string> pieces = {
      "a",      "b", "n1", "2", "-", ".", "@", ":", "::", "[",  "]",   "[1-2]",    ",",     " ",
      " user=", "$", "`",  ";", "'", "%", "*", "|", "\\", "\n", "\0"s, "\xC0\xAD", "\u200B"};
  std::mt19937 random(1);
  int accepted = 0;
  std::vector<std::string> harmful;
  for (int round = 0; round < 4000; ++round) {
    std::string text;
    for (size_t n = 1 + random() % 5; n > 0; --n) text += pieces[random() % pieces.size()];
    refusal([&] {
      const Allocation allocation =
          round % 2 == 0 ? parse_host_option(text) : read_hostfile(MemoryFile(text).path());
      ++accepted;
      for (const Host& host : allocation.hosts) {
        if (host.name.empty() || !is_harmless(host.name) || !is_harmless(host.user)) {
          harmful.push_back(text);
        }
      }
    });
  }
  CHECK(accepted > 100);
  CAPTURE(harmful);
  CHECK(harmful.empty());
}

}  // namespace
}  // namespace xrun
