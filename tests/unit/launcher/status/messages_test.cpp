#include "launcher/status/messages.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("--status understands the launcher of a job that began before an upgrade") {
  using namespace std::string_literals;
  const Frame request = encode(StatusRequest{.ranks = true, .json = true});
  CHECK(static_cast<int>(request.type) == 71);
  CHECK(request.body == "\1\0\1"s);
  const std::string body =
      "\2\0\0\0id\0\0\0\0\7\0\0\0\6\0\0\0ending\0\0\0\0"
      "\4\0\0\0\2\0\0\0\1\0\0\0\5\0\0\0\0\0\0\0\1\0\0\0\1\0\0\0x"s;
  const auto job = decode<JobSummary>({MessageType{72}, 0, body});
  CHECK(job.pid == 7);
  CHECK(job.state == "ending");
  CHECK(job.age == 5ms);
  CHECK(job.command == std::vector<std::string>{"x"});
  CHECK(decode<StatusText>({MessageType{73}, 0, "\1\0\0\0x"s}).text == "x");
}
