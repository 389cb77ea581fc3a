#include "launcher/doctor/host_names.hpp"

#include <numeric>

#include "unit/catch.hpp"
#include "unit/launcher/plan_from.hpp"

TEST_CASE("hosts' names are folded, and counted if some are left out") {
  const auto folded = [](const std::string& hosts) {
    const xrun::Plan plan = plan_from("-H " + hosts + " program");
    std::vector<int> nodes(plan.nodes.size());
    std::iota(nodes.begin(), nodes.end(), 0);
    return xrun::doctor::fold_hosts(plan, nodes);
  };
  CHECK(folded("gpu[01-16,20],login") == "login, gpu[01-16,20]");
  CHECK(folded("n[8-11].ib,n7") == "n7, n[8-11].ib");
  CHECK(folded("a,b,c,d,e,f") == "a, b, c, d, e, f");
  CHECK(folded("a,b,c,d,e,f,g") == "a, b, c, d, e, f and 1 more (7 hosts)");
  CHECK(folded("n[1,3,5,7,9,11,13,15,17]") == "n[1,3,5,7,9,11,13,15,...] (9 hosts)");
}
