#include "agent/spawned_ranks.hpp"

#include "rendezvous/net/address_choice.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("spawned ranks take the lowest free slots, but first those with free GPUs") {
  using Slots = std::vector<int>;
  const NodeGpus two{.tokens = {"0", "1"}};
  CHECK(choose_slots({}, two, {}, 3) == Slots{0, 1, 2});
  CHECK(choose_slots({}, {}, {0, 2}, 2) == Slots{1, 3});
  CHECK(choose_slots({}, two, {2}, 2) == Slots{1, 0});
}

TEST_CASE("a containers' bridge is not the likeliest way to other hosts") {
  const auto interface = [](const char* name, const char* address, int megabits) {
    return Interface{name, IpAddress::parse(address).value_or(IpAddress{}), 24, megabits};
  };
  std::vector<Interface> all{loopback_interface()};
  CHECK(likeliest_interface(all) == "lo");
  all.push_back(interface("docker0", "10.0.0.1", 10000));
  all.push_back(interface("eth0", "10.1.0.1", 1000));
  CHECK(likeliest_interface(all) == "eth0");
  all.push_back(interface("ib0", "10.2.0.1", 100000));
  CHECK(likeliest_interface(all) == "ib0");
}
