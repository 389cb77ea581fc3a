#include "scheduler_adapters/start_options.hpp"

#include "common/text/text.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/slurm/jobs.hpp"

using namespace xrun;

namespace {

RouteChoice choice_for(const std::vector<Host>& hosts, const StartOptions& options,
                       const Environment& environment) {
  return choose_routes_for(hosts, options, environment,
                           [](const Host& host) { return host.name == "n1"; });
}

}  // namespace

TEST_CASE("with srun's flags, srun starts every agent, or xrun says that it starts none") {
  StartOptions options{.srun_arguments = {"--container-workdir=/w"}};
  const RouteChoice one_node = choice_for({{"n1"}}, options, batch_job());
  CHECK(one_node.routes == std::vector{Route::scheduler});
  CHECK(one_node.directory == "/w");
  CHECK(one_node.remarks.empty());
  CHECK_THROWS_WITH(choice_for({{"n1"}, {"x"}}, options, batch_job()), Mentions("not in this"));

  CHECK_THAT(join(choice_for({{"n1"}}, options, {}).remarks, ""), Mentions("has no effect"));
  options.method = StartMethod::ssh;
  const RouteChoice by_ssh = choice_for({{"n2"}}, options, batch_job());
  CHECK_THAT(join(by_ssh.remarks, ""), Mentions("has no effect"));
  CHECK_FALSE(by_ssh.directory);
}

TEST_CASE("a remote shell that is not used, or does not get ssh's settings, is remarked on") {
  StartOptions options{.ssh = {.options = {"A=1"}, .remote_shell = {"/etc/wrap"}}};
  CHECK_THAT(join(choice_for({{.name = "x", .port = 2}}, options, {}).remarks, ""),
             Mentions("'wrap': the option A=1, port="));
  CHECK_THAT(join(choice_for({{"n2"}}, options, batch_job()).remarks, ""),
             Mentions("add --launcher ssh"));
  CHECK(choice_for({{"n1"}}, options, {}).remarks.empty());
  options.method = StartMethod::libssh2;
  CHECK_THROWS_WITH(choice_for({{"x"}}, options, {}), Mentions("--remote-shell"));
}
