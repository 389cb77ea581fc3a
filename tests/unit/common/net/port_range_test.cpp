#include "common/net/port_range.hpp"
#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("a port range takes a dash, a colon or one port") {
  for (const char* text : {"50000-50100", "50000:50100"}) {
    const PortRange range = parse_port_range(text).value();
    CHECK((range.first == 50000 && range.last == 50100));
  }
  CHECK(parse_port_range("80").value().last == 80);
  for (const char* text : {"", "2-1", "0-5", "1-65536", "1-"}) CHECK_FALSE(parse_port_range(text));
}
