#include "launcher/membership/host_pool.hpp"

#include "unit/catch.hpp"
#include "unit/launcher/supervised_job.hpp"

using namespace xrun;

namespace {

std::string names_of(const std::vector<Host>& hosts) {
  std::string names;
  for (const Host& host : hosts) names += host.name;
  return names;
}

}  // namespace

TEST_CASE("agents are started only on as many hosts as the job and its spares can use") {
  const auto [flags, chosen] =
      GENERATE(table<std::string, std::string>({{"-H a:2 --max-np 2", ""},
                                                {"-H a:2 --max-np 5", "bc"},
                                                {"-H a:2,b:2 --max-np 4 --spare-nodes 1", "c"}}));
  SupervisedJob job(flags);
  HostPool pool(job.options, job.make_timers(), [] {});
  pool.list({{"A", 2}, {"b", 2}, {"c", 2}, {"d", 2}});
  CHECK(names_of(pool.choose(job.roster(), {})) == chosen);
  CHECK(pool.choose(job.roster(), pool.choose(job.roster(), {})).empty());
}

TEST_CASE("a host that keeps failing is left out for longer and longer, and is forgiven in time") {
  SupervisedJob job("-H a --max-np 2");
  int readmissions = 0;
  HostPool pool(job.options, job.make_timers(), [&] { ++readmissions; });
  pool.list({{"b"}});
  for (const Duration time : {2s, 8s, 32s, 128s, 512s, 600s}) {
    CHECK(pool.note_failure("b") == time);
    job.wait(time - 1ms);
    CHECK(pool.choose(job.roster(), {}).empty());
    job.wait(1ms);
    CHECK(names_of(pool.choose(job.roster(), {})) == "b");
  }
  CHECK(readmissions == 6);
  job.wait(3h);
  CHECK(pool.note_failure("b") == 2s);
}
