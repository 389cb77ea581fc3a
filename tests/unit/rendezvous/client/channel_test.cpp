#include "rendezvous/client/channel.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

std::pair<Channel, Channel> make_channels() {
  auto [near, far] = make_socket_pair();
  set_nonblocking(near.get());
  set_nonblocking(far.get());
  return {Channel(std::move(near)), Channel(std::move(far))};
}

}  // namespace

TEST_CASE("a borrowed body keeps its place among a channel's frames") {
  auto [sender, receiver] = make_channels();
  const std::string large(1 << 20, 'x');
  const bool is_last = GENERATE(false, true);
  std::vector<std::string> expected = {"first", large};
  sender.queue({MessageType::output, 0, "first"});
  sender.queue_borrowed(MessageType::output, large);
  sender.flush();
  REQUIRE(sender.is_sending());
  if (!is_last) sender.queue({MessageType::output, 0, expected.emplace_back("last")});
  std::vector<std::string> bodies;
  for (int turn = 0; turn < 1000; ++turn) {
    sender.advance();
    while (const auto frame = receiver.receive(0s)) bodies.push_back(frame->body);
  }
  CHECK((bodies == expected));
}

TEST_CASE("a channel tells silence from an end, and hands out what came before the end") {
  auto [sender, receiver] = make_channels();
  CHECK_FALSE(receiver.receive(1ms));
  CHECK(receiver.is_open());
  sender.send({MessageType::output, 0, "last words"});
  sender.close_own_copy();
  receiver.send({MessageType::output, 0, "unheard"});
  CHECK(receiver.receive(1h).value().body == "last words");
  CHECK_FALSE(receiver.receive(1h));
  CHECK_FALSE(receiver.is_open());
  CHECK(receiver.error() == EPIPE);
}
