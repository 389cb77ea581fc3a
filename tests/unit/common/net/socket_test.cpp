#include "common/net/socket.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("addresses of both families are parsed and masked") {
  CHECK(IpAddress::parse("10.77.3.9")->network(22).text() == "10.77.0.0");
  CHECK(IpAddress::parse("fd00:1:2:3::9")->network(48).text() == "fd00:1:2::");
  CHECK(IpAddress::parse("127.0.1.1")->is_loopback());
  CHECK(IpAddress::parse("fe80::1")->is_v6_link_local());
  CHECK_FALSE(IpAddress::parse("node1"));
}
