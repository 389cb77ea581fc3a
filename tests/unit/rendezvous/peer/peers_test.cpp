#include "rendezvous/peer/peers.hpp"

#include <poll.h>

#include <thread>

#include "rendezvous/client/channel.hpp"
#include "unit/catch.hpp"

using namespace xrun;

namespace {

using Outcome = peer::Peers::Delivery::Outcome;

Fd await_caller(int listener) {
  pollfd ready{listener, POLLIN, 0};
  poll(&ready, 1, 5000);
  return accept_connection(listener);
}

void answer(Fd connection, const peer::Secrets& secrets) {
  Channel channel(std::move(connection));
  for (int frames = 0; frames < 2 && channel.is_open();) {
    channel.advance();
    while (channel.next()) ++frames;
  }
  channel.queue({MessageType::peer_secret, 0, secrets.answer});
  channel.queue({MessageType::peer_body, 0, to_bytes(peer::Reply{})});
  channel.flush();
}

}  // namespace

TEST_CASE("a rank is not taken for gone because a question to it was cut") {
  const bool is_running = GENERATE(true, false);
  Fd listener = listen_tcp(IpAddress::loopback(), {});
  peer::PeerInfo first{.host = "node1", .secrets = peer::make_secrets()};
  first.port = local_port(listener.get());
  const std::jthread rank_0([&] {
    Fd cut = await_caller(listener.get());
    if (!is_running) return listener.reset();
    cut.reset();
    answer(await_caller(listener.get()), first.secrets);
  });
  peer::Mailbox mailbox(1, 2);
  peer::Peers peers(1, 2, first, mailbox, [](int) { return ""; });
  peers.settle_addresses({{.host = "node1", .address = IpAddress::loopback()}});
  CHECK(peers.deliver({0}, {peer::PeerMessage::Kind::absence_query}).front().outcome ==
        (is_running ? Outcome::answered : Outcome::gone));
}
