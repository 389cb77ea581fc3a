#include "scheduler_adapters/sge/standing.hpp"

#include "unit/catch.hpp"

using namespace xrun;

TEST_CASE("an SGE job's time is the least of its own limits and its queues'") {
  const std::string unlimited = "qname all.q\ns_rt  INFINITY\nh_rt  INFINITY\nh_cpu 0:0:1\n";
  CHECK_FALSE(read_sge_run_time("soft resource_list: h_rt=5\njob_name: h_rt=5\n", unlimited));
  CHECK(read_sge_run_time("hard resource_list:  gpu=2,h_rt=600,s_rt=540\n", unlimited) == 9min);
  CHECK(read_sge_run_time("hard_resource_list:  h_rt=1:00:00:00\n", unlimited) == 24h);
  CHECK(read_sge_run_time("hard resource_list:  h_rt=::90\n", "") == 90s);
  CHECK(read_sge_run_time("hard resource_list: h_rt=7200\n", unlimited + "h_rt 01:30:00\n") ==
        90min);
}
