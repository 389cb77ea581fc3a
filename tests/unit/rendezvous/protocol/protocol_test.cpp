#include <random>

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/ticket.hpp"
#include "unit/catch.hpp"

using namespace xrun;
using namespace std::string_literals;

namespace {

Ticket pass_through_pipe(const std::string& bytes) {
  Pipe pipe = make_pipe();
  write_all(pipe.write_end.get(), bytes);
  pipe.write_end.reset();
  return read_ticket(pipe.read_end.get());
}

}  // namespace

TEST_CASE("the example frame of docs/protocol.md is what goes on the wire") {
  std::string bytes;
  append_frame(encode(Get{"ab"}, 3), bytes);
  CHECK(bytes == "\x06\0\0\0\x03\0\0\0\x38\x02\0\0\0"s + "ab");
}

TEST_CASE("frames come out whole however the stream is cut") {
  const Launch launch{.programs = {{2, {"a\xff", ""}}}, .forced = {{"K", "\n"}}, .input_rank = 1};
  std::string bytes;
  for (int i = 0; i < 20; ++i) append_frame(encode(launch, i), bytes);
  std::mt19937 engine(2);
  FrameDecoder decoder;
  uint32_t count = 0;
  for (size_t done = 0, size = 0; done < bytes.size(); done += size) {
    size = 1 + engine() % 150;
    decoder.feed(bytes.substr(done, size));
    while (const auto frame = decoder.next()) {
      REQUIRE(frame->request == count++);
      const auto got = decode<Launch>(*frame);
      REQUIRE(got.programs.at(0).argv == launch.programs[0].argv);
      REQUIRE(got.forced == launch.forced);
      REQUIRE(got.input_rank == 1);
    }
  }
  CHECK(count == 20);
}

TEST_CASE("output keeps its bytes, rank, stream and spawn, and is refused without the last three") {
  const Frame frame = encode(Output{258, Stream::err, "a\0b"s, 7});
  CHECK(frame.body == "a\0b\2\1\0\0"s + static_cast<char>(Stream::err) + "\7\0\0\0"s);
  const Output output = take_output(frame);
  CHECK(output.bytes == "a\0b"s);
  CHECK(output.tag() == "7.258");
  CHECK(output.stream == Stream::err);
  CHECK_THROWS_AS(take_output({Output::type, 0, "four"}), ProtocolError);
}

TEST_CASE("frames before an oversized one still come out") {
  std::string bytes;
  append_frame(encode(InputWanted{}), bytes);
  FrameDecoder decoder;
  decoder.feed(bytes + "\xff\xff\xff\xff\0\0\0\0\x01 more"s);
  CHECK(decoder.next().has_value());
  CHECK_THROWS_AS(decoder.next(), ProtocolError);
}

TEST_CASE("oversized, short, long and lying messages are protocol errors") {
  FrameDecoder decoder;
  decoder.feed("\xff\xff\xff\xff\0\0\0\0\x01"s);
  CHECK_THROWS_AS(decoder.next(), ProtocolError);

  const std::string body = to_bytes(Launch{.programs = {{1, {"x"}}}});
  for (size_t size = 0; size < body.size(); ++size) {
    REQUIRE_THROWS_AS(from_bytes<Launch>(body.substr(0, size)), ProtocolError);
  }
  CHECK_THROWS_AS(from_bytes<Launch>(body + "x"), ProtocolError);
  CHECK_THROWS_AS(from_bytes<ProbeReport>("\xff\xff\xff\xff"), ProtocolError);
  CHECK_THROWS_AS(decode<Get>(encode(Fence{})), ProtocolError);
}

TEST_CASE("a ticket is read back, and another version's is named") {
  CHECK(pass_through_pipe(write_ticket({.job_id = "j", .key = "\n\0k"s})).key == "\n\0k"s);
  CHECK_THROWS_WITH(pass_through_pipe("xrun 99.0 protocol 7\n"),
                    Mentions("version mismatch") && Mentions("99.0") && Mentions(XRUN_VERSION));
  CHECK_THROWS_WITH(pass_through_pipe(""), Mentions("no ticket"));
}

TEST_CASE("in a tree of any shape parents and children agree") {
  for (const int fanout : {1, 2, 3, 32}) {
    const TreeShape tree{70, fanout};
    std::map<int, int> children;
    for (int node = 0; node < tree.nodes; ++node) ++children[tree.parent_of(node)];
    for (int node = root_node; node < tree.nodes; ++node) {
      REQUIRE(tree.child_count(node) == children[node]);
      int below = 0;
      for (int target = 0; target < tree.nodes; ++target) {
        const std::optional<int> child = tree.child_toward(node, target);
        if (!child) continue;
        ++below;
        REQUIRE((tree.parent_of(*child) == node && *child >= tree.first_child(node)));
      }
      REQUIRE(tree.count_below(node) == below);
    }
  }
}
