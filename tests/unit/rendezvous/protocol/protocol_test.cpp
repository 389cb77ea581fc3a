#include <poll.h>

#include <random>

#include "rendezvous/protocol/job_messages.hpp"
#include "rendezvous/protocol/ticket.hpp"
#include "rendezvous/store/node_store.hpp"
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

// A node with ranks 4 and 5 and one child.
struct StoreBench {
  std::vector<Frame> up;
  std::map<NodeStore::ClientId, std::vector<Frame>> down;
  NodeStore store{Welcome{.nodes = {{"n1"}}},
                  0,
                  {4, 5},
                  1,
                  {[this](const Frame& frame) { up.push_back(frame); },
                   [this](auto id, const Frame& frame) { down[id].push_back(frame); }}};

  Frame ask(NodeStore::ClientId id, const auto& message) {
    store.from_client(id, encode(message, 7));
    return down[id].back();
  }
};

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

TEST_CASE("output keeps its bytes, rank and stream, and is refused without the last two") {
  const Frame frame = encode(Output{258, Stream::err, "a\0b"s});
  CHECK(frame.body == "a\0b\2\1\0\0"s + static_cast<char>(Stream::err));
  const Output output = take_output(frame);
  CHECK(output.bytes == "a\0b"s);
  CHECK(output.rank == 258);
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

TEST_CASE("in a tree of any shape every node is reached through its parents") {
  for (const int fanout : {1, 2, 3, 32}) {
    const TreeShape tree{70, fanout};
    std::map<int, int> children;
    for (int target = 0; target < tree.nodes; ++target) {
      ++children[tree.parent_of(target)];
      for (int at = root_node; at != target;) {
        const int next = tree.child_toward(at, target).value();
        REQUIRE(tree.parent_of(next) == std::exchange(at, next));
      }
    }
    for (int node = root_node; node < tree.nodes; ++node) {
      REQUIRE(tree.child_count(node) == children[node]);
    }
  }
}

TEST_CASE_METHOD(StoreBench, "a fence goes up once for the subtree, and gets are then local") {
  for (const int rank : {4, 5}) {
    ask(rank, Join{.rank = rank});
    ask(rank, Put{std::to_string(rank), "mine"});
    ask(rank, Fence{});
  }
  REQUIRE(up.size() == 1);
  CHECK(up[0].type == FenceOpened::type);
  store.from_child(encode(FenceOpened{}));
  store.from_child(encode(FenceArrival{{}, {{"9", "theirs"}}}));
  REQUIRE(up.size() == 2);
  const Entries all = decode<FenceArrival>(up[1]).entries;
  CHECK(all == Entries{{"4", "mine"}, {"5", "mine"}, {"9", "theirs"}});

  store.from_parent(encode(FenceRelease{{}, all}));
  CHECK(down[5].back().type == FenceDone::type);
  CHECK(down[5].back().request == 7);
  CHECK(decode<Value>(ask(4, Get{"9"})).value == "theirs");
  CHECK(up.size() == 2);

  CHECK(decode<Welcome>(ask(44, Join{.rank = 4})).scope.generation == 1);
  CHECK_FALSE(decode<Value>(ask(44, Get{"9"})).value);
}

TEST_CASE_METHOD(StoreBench, "strangers, old attempts and other versions are refused") {
  CHECK(ask(1, Join{.rank = 6}).type == Refusal::type);
  CHECK(ask(2, Join{.rank = 4, .attempt = 3}).type == Refusal::type);
  CHECK_THAT(decode<Refusal>(ask(3, Join{.protocol = 99, .rank = 4})).reason, Mentions("99"));
}

TEST_CASE_METHOD(StoreBench, "leaving during init aborts the generation, for latecomers too") {
  ask(1, Join{.rank = 4});
  store.client_closed(1);
  CHECK(decode<Abort>(up.at(0)).culprit == 4);
  store.from_parent(up[0]);
  CHECK(ask(2, Join{.rank = 5}).type == Abort::type);
}

TEST_CASE_METHOD(StoreBench, "a subtree tells of each abort and each slow call once") {
  ask(1, Join{.rank = 4});
  for (const Frame& frame : {encode(Abort{}), encode(Abort{.scope = {.generation = 1}}),
                             encode(Notice{"slow call 1"}), encode(Notice{"slow call 2"})}) {
    up.clear();
    store.from_client(1, frame);
    CHECK(store.from_child(frame));
    CHECK(up.size() == 1);
  }
  up.clear();
  for (int i = 0; i < 2; ++i) store.from_child(encode(Notice{"unreachable peer"}));
  CHECK(up.size() == 2);
}

TEST_CASE("a later fence replaces some values and keeps the others") {
  Entries known;
  take_newer(known, {{"a", "1"}, {"b", "1"}});
  take_newer(known, {{"b", "2"}, {"c", "2"}});
  CHECK(known == Entries{{"a", "1"}, {"b", "2"}, {"c", "2"}});
}

TEST_CASE("a loopback caller's user is known for as long as it holds its socket") {
  const Fd listener = listen_tcp(IpAddress::loopback(), {});
  Fd caller = begin_connect_tcp(IpAddress::loopback(), local_port(listener.get()));
  pollfd waiting{listener.get(), POLLIN};
  REQUIRE(poll(&waiting, 1, -1) == 1);
  const Fd accepted = accept_connection(listener.get());
  CHECK(tcp_peer_is_same_user(accepted.get()));
  caller.reset();
  CHECK_FALSE(tcp_peer_is_same_user(accepted.get()));
}
