#include <filesystem>

#include "agent/binding/thread_shares.hpp"
#include "agent/frontends/frameworks/http_request.hpp"
#include "agent/frontends/frameworks/outer_launcher.hpp"
#include "agent/frontends/frameworks/torchrun_habits.hpp"
#include "agent/frontends/frameworks/variables.hpp"
#include "common/os/random.hpp"
#include "unit/catch.hpp"

using namespace xrun;
using namespace std::string_literals;

namespace {

int refusal_of(const std::string& bytes) {
  HttpRequestParser parser(10);
  parser.feed(bytes);
  CHECK(parser.request() == nullptr);
  return parser.refusal().value_or(HttpResponse{0}).status;
}

}  // namespace

TEST_CASE("a request reads the same however it is cut") {
  const std::string bytes = "PUT /s/k HTTP/1.1\r\nHost: h\ncontent-LENGTH:  5 \r\n\r\n\0\r\n\r\n"s;
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    HttpRequestParser parser(5);
    parser.feed(bytes.substr(0, cut));
    REQUIRE(parser.request() == nullptr);
    parser.feed(bytes.substr(cut) + "more");
    REQUIRE(parser.request() != nullptr);
    CHECK(parser.request()->method + parser.request()->target == "PUT/s/k");
    CHECK(parser.request()->body == "\0\r\n\r\n"s);
  }
}

TEST_CASE("what is no request, or too large, is refused before it ends") {
  for (const char* line : {"\r\n", "GET /\n", "GET x HTTP/1.1\n", " / HTTP/1.1\n", "GET / H2\n"}) {
    CHECK(refusal_of(line) == 400);
  }
  const std::string start = "PUT /s/k HTTP/1.1\r\n";
  for (const char* header :
       {"x", ": x", "Content-Length : 1", "Content-Length:", "Content-Length: -1",
        "Content-Length: 1x", "Content-Length: 1\nContent-Length: 2"}) {
    CHECK(refusal_of(start + header + "\r\n") == 400);
  }
  CHECK(refusal_of(start + "Transfer-Encoding: chunked\r\n") == 411);
  CHECK(refusal_of(start + "Content-Length: 11\r\n") == 413);
  CHECK(refusal_of(start + "Content-Length: 18446744073709551617\r\n") == 413);
  CHECK(refusal_of(start + std::string(HttpRequestParser::max_head_bytes, 'x')) == 431);
}

TEST_CASE("an outer xrun's interface is forgotten, unless the user changed it") {
  Environment environment = {{"XRUN_IFNAME", "lo"},
                             {"GLOO_SOCKET_IFNAME", "lo"},
                             {"NCCL_SOCKET_IFNAME", "=lo"},
                             {"HOROVOD_GLOO_IFACE", "ib0"}};
  forget_outer_launcher(environment);
  CHECK(environment == Environment{{"XRUN_IFNAME", "lo"}, {"HOROVOD_GLOO_IFACE", "ib0"}});
}

TEST_CASE("ranks share the threads that their CPUs and the quota can run") {
  using Shares = std::vector<std::optional<int>>;
  const CpuList all = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const CpuList low(all.begin(), all.begin() + 6);
  const CpuList high(all.begin() + 6, all.end());
  const std::nullopt_t alone = std::nullopt;
  CHECK(share_threads({{}}, all, 4) == Shares{alone});
  CHECK(share_threads({{}, {}, {}}, all, 12) == Shares(3, 4));
  CHECK(share_threads(std::vector<CpuList>(5), all, 12) == Shares(5, 2));
  CHECK(share_threads(std::vector<CpuList>(13), all, 12) == Shares(13, 1));
  CHECK(share_threads({{}, {}}, all, 6) == Shares(2, 3));
  CHECK(share_threads({low, high}, all, 12) == Shares(2, alone));
  CHECK(share_threads({low, high}, all, 4) == Shares(2, 2));
  CHECK(share_threads({{0, 1}, {2, 3}}, all, 4) == Shares(2, alone));
  CHECK(share_threads({low, low, high}, all, 12) == Shares{3, 3, alone});
  CHECK(share_threads({low, {}}, all, 12) == Shares{3, 9});
}

TEST_CASE("an IPv6 address has brackets only before a port") {
  const Launch launch{.nodes = {{"n1", "eth0", IpAddress::parse("fd00::1").value()}},
                      .tf_config = true,
                      .frameworks = {.jax_port = 6, .tensorflow_ports = {7}}};
  const EventLoop loop;
  const RankMap map(std::vector{0});
  const std::string job = "job";
  Environment environment;
  FrameworkVariables({loop, launch, map, 0, job}).describe(0, environment);
  CHECK(environment["MASTER_ADDR"] == "fd00::1");
  CHECK(environment["JAX_COORDINATOR_ADDRESS"] == "[fd00::1]:6");
  CHECK(environment["TF_CONFIG"] ==
        R"({"cluster":{"worker":["[fd00::1]:7"]},"task":{"type":"worker","index":0}})");
}

TEST_CASE("the folder of a rank's error file is there before the rank starts") {
  const auto logs = std::filesystem::temp_directory_path() / ("xrun-test-" + random_hex(12));
  Launch launch;
  launch.attempt = 3;
  launch.frameworks.torchrun.enabled = true;
  launch.frameworks.torchrun.log_folder = logs;
  ProcessSpec process;
  follow_torchrun(launch, RankMap({0, 0}), 1, process);
  CHECK(process.environment.at("TORCHELASTIC_ERROR_FILE") == logs / "attempt_3/1/error.json");
  CHECK(std::filesystem::is_directory(logs / "attempt_3/1"));
  std::filesystem::remove_all(logs);
}
