#include "launcher/status/client/relay.hpp"

#include "common/text/text.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a relay's frames survive login scripts, terminals and any cutting") {
  std::string text;
  for (int i = 0; i < 2000; ++i) text += static_cast<char>(i);
  std::string bytes;
  append_frame(encode(StatusText{text}), bytes);
  const std::string output = "Welcome\n" + std::string(9000, 'x') +
                             replace_all(as_relay_lines(bytes), "\n", "\r\nnoise\n");
  for (const size_t piece : {1, 7, 1000, 100'000}) {
    RelayDecoder decoder;
    for (size_t start = 0; start < output.size(); start += piece)
      decoder.feed(output.substr(start, piece));
    CHECK(decode<StatusText>(decoder.next().value()).text == text);
    CHECK(!decoder.next());
  }
  CHECK_THROWS_AS(RelayDecoder().feed("xrun-relay:0G\n"), ProtocolError);
}

TEST_CASE("the messages of relays and of --follow stay as other versions know them") {
  const auto lines = [](const auto& message) {
    std::string bytes;
    append_frame(encode(message), bytes);
    return as_relay_lines(bytes);
  };
  CHECK(lines(FollowRequest{true, 2, 3}) == "xrun-relay:0900000000000000AA010200000003000000\n");
  CHECK(lines(FollowView{{{"a", ViewLine::Style::odd}}, 5ms}) ==
        "xrun-relay:1200000000000000AB010000000100000061020500000000000000\n");
  CHECK(lines(FollowEnd{"a"}) == "xrun-relay:0500000000000000AC0100000061\n");
  CHECK(lines(RelaySearch{"7", {{"a", "b"}}}) ==
        "xrun-relay:1300000000000000AD01000000370100000001000000610100000062\n");
  CHECK(lines(RelayFindings{}) == "xrun-relay:0400000000000000AE00000000\n");
}
