#include "scheduler_adapters/routes.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"
#include "unit/scheduler_adapters/slurm/jobs.hpp"

using namespace xrun;

namespace {

std::vector<Route> routes_for(const std::vector<Host>& hosts, const Environment& environment,
                              StartMethod method = StartMethod::automatic) {
  return choose_routes(hosts, method, environment,
                       [](const Host& host) { return host.name == "n1"; });
}

StartMethod by(std::string_view name) { return start_method_of(*find_scheduler(name)); }

}  // namespace

TEST_CASE("routes follow the scheduler, and hosts outside its allocation get ssh") {
  using enum Route;
  CHECK(routes_for({{"n1"}, {"n2"}}, {}) == std::vector{local, ssh});
  CHECK(routes_for({{"n1"}, {"n2"}, {"x"}}, batch_job()) == std::vector{scheduler, scheduler, ssh});
  CHECK(routes_for({{"n1"}}, batch_job()) == std::vector{local});
  CHECK(routes_for({{"n2"}}, batch_job()) == std::vector{scheduler});
  CHECK_THROWS_WITH(routes_for({{"x"}}, batch_job(), by("slurm")), Mentions("not in this"));
  CHECK_THROWS_WITH(routes_for({{"x"}}, {}, by("sge")), Mentions("qsub"));
}

TEST_CASE("two names of one Slurm node are refused, since one would never get an agent") {
  CHECK_THROWS_WITH(routes_for({{"n2"}, {"n1"}, {"n2.example"}}, batch_job()),
                    Mentions("'n2' and 'n2.example' are one Slurm node"));
}

TEST_CASE("a starter is by default for the allocation's other hosts") {
  using enum Route;
  const MemoryFile hosts("n1 1\nn2 1\n");
  const Environment job = {{"PE_HOSTFILE", hosts.path()}};
  CHECK(routes_for({{"n1"}, {"n2"}, {"x"}}, job) == std::vector{local, scheduler, ssh});
  CHECK_THROWS_WITH(routes_for({{"x"}}, job, by("sge")), Mentions("qrsh cannot start"));
  CHECK_THROWS_WITH(routes_for({{"n2"}}, job, by("slurm")), Mentions("sbatch"));
  CHECK(routes_for({{"n2"}}, {{"LSB_HOSTS", "n1 n2"}}) == std::vector{ssh});
}

TEST_CASE("each scheduler with a starter is a value of --launcher") {
  const std::vector<std::string_view> names = split(start_method_names(), '|');
  for (const Scheduler* each : all_schedulers()) {
    if (each->traits.starter.make == nullptr) {
      CHECK(std::ranges::count(names, each->traits.name) == 0);
    } else {
      CHECK(names.at(static_cast<size_t>(start_method_of(*each))) == each->traits.name);
    }
  }
}
