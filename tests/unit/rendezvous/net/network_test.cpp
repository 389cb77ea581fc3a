#include <poll.h>

#include <algorithm>
#include <random>

#include "rendezvous/net/address_choice.hpp"
#include "rendezvous/net/dialer.hpp"
#include "rendezvous/net/listener.hpp"
#include "unit/catch.hpp"

using namespace xrun;
using Words = std::vector<std::string>;

namespace {

Interface nic(const char* name, const char* address, int megabits = 0, int prefix = 24) {
  return {name, *IpAddress::parse(address), prefix, megabits};
}

Words names_of(const std::vector<Interface>& interfaces) {
  Words names;
  for (const Interface& interface : interfaces) names.push_back(interface.name);
  return names;
}

// Dials a listener on loopback that belongs to node 3 of job "job".
Dialer::Result dial_listener(const std::string& job, char key_byte, int node, Dialer::Goal goal) {
  const EventLoop loop;
  JobKey listener_key("job", std::string(JobKey::bytes, 'k'));
  JobKey own_key(job, std::string(JobKey::bytes, key_byte));
  const Listener listener(loop, listener_key, 3, true, {}, [](auto&, const Frame&) {});
  Dialer::Result result;
  const Dialer dialer(loop, own_key, {node, "n", listener.port(), {loopback_interface()}}, goal,
                      30s, [&](Dialer::Result done) {
                        result = std::move(done);
                        result.link.reset();
                        loop.stop();
                      });
  loop.run();
  return result;
}

}  // namespace

TEST_CASE("an address is proved only by the right job, key and node") {
  const auto goal = GENERATE(Dialer::Goal::first_link, Dialer::Goal::every_address);
  CHECK(dial_listener("job", 'k', 3, goal).proved == std::vector{IpAddress::loopback()});
  CHECK_THAT(dial_listener("job", 'x', 3, goal).failure, Mentions("not of this job"));
  CHECK(dial_listener("other", 'k', 3, goal).proved.empty());
  CHECK_THAT(dial_listener("job", 'k', 4, goal).failure,
             Mentions("127.0.0.1: another node answered"));
}

TEST_CASE("a signed message is refused if any bit of it has changed") {
  const JobKey key("job", std::string(JobKey::bytes, 'k'));
  const auto question = SignedMessage::Kind::question;
  const std::string wire = sign(key, make_question(encode(Greeting{7})));
  std::string bytes = wire + "more";
  CHECK(decode<Greeting>(take_signed(key, question, bytes).value().frame).node == 7);
  CHECK(bytes == "more");
  CHECK_THROWS_AS(take_signed(key, SignedMessage::Kind::answer, bytes = wire), ProtocolError);
  CHECK_FALSE(take_signed(key, question, bytes = wire.substr(0, wire.size() - 1)));
  for (size_t bit = 0; bit < 8 * wire.size(); ++bit) {
    bytes = wire + std::string(UINT16_MAX, '\0');  // for a length that has grown
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << (bit % 8)));
    REQUIRE_THROWS_AS(take_signed(key, question, bytes), ProtocolError);
  }
}

TEST_CASE("a question goes to one address at a time, and may be answered again later") {
  const EventLoop loop;
  JobKey key("job", std::string(JobKey::bytes, 'k'));
  Listener listener(loop, key, root_node, true, {}, [](auto&, const Frame&) {});
  std::vector<Asker> askers;
  listener.on_question([&](Asker asker, const Frame& question) {
    asker.answer(question);
    askers.push_back(std::move(asker));
  });
  const Interface refusing = nic("lo", "127.0.0.2");
  const Contact root{
      root_node, "n", listener.port(), {refusing, loopback_interface(), loopback_interface()}};
  std::vector<int> answers;
  std::unique_ptr<SignedCall> call;
  const auto note = [&](const Frame& frame) { answers.push_back(decode<Directions>(frame).node); };
  const auto take_result = [&](Dialer::Result result) {
    REQUIRE(result.call);
    note(result.answer);
    call = std::move(result.call);
    call->receive(note, [&](const std::string&) { loop.stop(); });
    CHECK(askers.size() == 1);
    askers.front().answer(encode(Directions{2}));
    askers.clear();
  };
  const Dialer dialer(loop, key, root, Dialer::Goal::first_answer, 30s, take_result,
                      encode(Directions{1}));
  loop.run();
  CHECK(answers == std::vector{1, 2});
}

TEST_CASE("TLS offers only the cheap key exchanges, whatever the system prefers") {
  JobKey key("job", std::string(JobKey::bytes, 'k'));
  std::string hello;
  TlsSession(key, TlsSession::Role::client).take_wire_bytes(hello);
  const std::string x25519_and_p256{0, 0x0a, 0, 6, 0, 4, 0, 0x1d, 0, 0x17};
  CHECK(hello.find(x25519_and_p256) != std::string::npos);
}

TEST_CASE("TLS hides what is sent, and rejects junk") {
  JobKey key("job", std::string(JobKey::bytes, 'k'));
  TlsSession client(key, TlsSession::Role::client);
  TlsSession server(key, TlsSession::Role::server);
  client.send("a secret");
  std::string overheard;
  std::string received;
  const auto keep = [&](std::string_view plain) { received += plain; };
  for (int turn = 0; turn < 3; ++turn) {
    std::string wire;
    (turn % 2 == 0 ? client : server).take_wire_bytes(wire);
    (turn % 2 == 0 ? server : client).receive(wire, keep);
    overheard += wire;
  }
  CHECK(received == "a secret");
  CHECK(overheard.find("secret") == std::string::npos);
  CHECK_THROWS_AS(TlsSession(key, TlsSession::Role::server).receive("GET / HTTP/1.0\r\n\r\n", keep),
                  ProtocolError);
}

TEST_CASE("large and shared frames keep their place among small ones on a link") {
  const bool encrypted = GENERATE(false, true);
  JobKey key("job", std::string(JobKey::bytes, 'k'));
  const auto session = [&](TlsSession::Role role) {
    return encrypted ? std::make_unique<TlsSession>(key, role) : nullptr;
  };
  const EventLoop loop;
  auto [near, far] = make_socket_pair();
  Link sender(loop, std::move(near), session(TlsSession::Role::server));
  Link receiver(loop, std::move(far), session(TlsSession::Role::client));
  Words bodies;
  std::mt19937 engine(3);
  for (const size_t size : {0, 3 << 20, 5, 100'000, 1 << 20, 7}) {
    std::ranges::generate(bodies.emplace_back(size, '\0'),
                          [&] { return static_cast<char>(engine()); });
  }
  const auto send_all = [&](bool shared) {
    for (const std::string& body : bodies) {
      const Frame frame{MessageType::output, 0, body};
      (shared = !shared) ? sender.send(share_frame(frame)) : sender.send(frame);
    }
  };
  size_t arrived = 0;
  const auto stop = [&](const std::string&) { loop.stop(); };
  sender.receive([](const Frame&) {}, stop);
  receiver.receive(
      [&](const Frame& frame) {
        CHECK((frame.body == bodies[arrived++ % bodies.size()]));
        if (arrived == 1) send_all(true);
        if (arrived == 2 * bodies.size()) loop.stop();
      },
      stop);
  send_all(false);  // before the handshake
  loop.run();
  CHECK(arrived == 2 * bodies.size());
}

TEST_CASE("a link closes on a silent child, but not on a parent whose host is still there") {
  const bool is_parent = GENERATE(false, true);
  const EventLoop loop;
  auto [near, far] = make_socket_pair();
  Link listener(loop, std::move(near));
  Link silent(loop, std::move(far));
  std::string closed_because;
  listener.receive([](const Frame&) {},
                   [&](const std::string& reason) {
                     closed_because = reason;
                     loop.stop();
                   });
  listener.keep_heartbeat(16ms, is_parent ? Link::Peer::parent : Link::Peer::child);
  Timer end(loop);
  end.start(is_parent ? 200ms : 30s, [&] { loop.stop(); });
  loop.run();
  CHECK(closed_because.starts_with("silent for 16 ms") == !is_parent);
}

TEST_CASE("--nic takes exact names and networks") {
  const std::vector all = {nic("lo", "127.0.0.1"), nic("eth1", "10.0.1.5"),
                           nic("eth10", "10.0.10.5"), nic("ib0", "fd00::5")};
  CHECK(names_of(select_interfaces(all, {})) == Words{"eth1", "eth10", "ib0"});
  CHECK(names_of(select_interfaces(all, {"eth1"})) == Words{"eth1"});
  CHECK(names_of(select_interfaces(all, {"10.0.8.0/21", "fd00::/8"})) == Words{"eth10", "ib0"});
  CHECK(select_interfaces(all, {"eth"}).empty());
  CHECK_THROWS_WITH(check_nic_filter({"10.0.0.0/33"}), Mentions("10.0.0.0/33"));
}

TEST_CASE("every node is probed by the same number of others") {
  for (int nodes = 2; nodes < 12; ++nodes) {
    std::vector<int> probes(nodes);
    for (int node = 0; node < nodes; ++node) {
      const std::vector<int> targets = probe_targets(node, nodes);
      REQUIRE(std::count(targets.begin(), targets.end(), node) == 0);
      REQUIRE((targets.size() == 1 || targets[0] != targets[1]));
      for (const int target : targets) ++probes[target];
    }
    REQUIRE(probes == std::vector(nodes, nodes == 2 ? 1 : 2));
  }
}

TEST_CASE("the fastest network that was proved for all wins") {
  const Candidate decoy{nic("docker0", "172.17.0.1", 400'000), 0};
  const Candidate slow_a{nic("eth0", "10.0.0.1", 1000), 2};
  const Candidate slow_b{nic("eno1", "10.0.0.2", 1000), 2};
  const Candidate fast_a{nic("ib0", "10.9.0.1", 100'000), 2};
  const auto choice = [&](const Candidate& extra) {
    return names_of(choose_addresses({{decoy, slow_a, fast_a}, {decoy, extra, slow_b}}));
  };
  CHECK(choice({nic("ibp3", "10.9.0.2", 100'000), 2}) == Words{"ib0", "ibp3"});
  CHECK(choice({nic("routed", "10.8.0.2", 100'000), 2}) == Words{"ib0", "routed"});
  CHECK(choice({nic("island", "10.9.0.2", 100'000), 1}) == Words{"eth0", "eno1"});
  CHECK(choice({nic("v6", "fd00::2", 1000, 64), 2}) == Words{"eth0", "eno1"});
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
