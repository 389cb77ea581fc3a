#include "scheduler_adapters/hosts/hostlist.hpp"
#include "unit/catch.hpp"
#include "unit/scheduler_adapters/hosts/support.hpp"

using namespace xrun;

namespace {

std::string expanded(std::string_view list) { return join(expand_hostlist(list, "LIST"), " "); }

}  // namespace

// Except for suffixes, these are the answers of Slurm 22.05.
TEST_CASE("hostlists expand as scontrol expands them") {
  CHECK(expanded("a[008-10]") == "a008 a009 a010");
  CHECK(expanded("a[1-03],b[9-10,2]") == "a1 a2 a3 b9 b10 b2");
  CHECK(expanded("a,,b a") == "a b a");
  CHECK(expanded("a[1-2][3-4]") == "a13 a14 a23 a24");
  CHECK(expanded("a[1-2]b[1-2]c[1-2]") ==
        "a1b1c1 a1b1c2 a2b1c1 a2b1c2 a1b2c1 a1b2c2 a2b2c1 a2b2c2");
  CHECK(expanded("a[1-2]-ib") == "a1-ib a2-ib");
}

TEST_CASE("a malformed or oversized hostlist is quoted with its origin") {
  const std::string list =
      GENERATE("a[", "a]", "a[1]]", "a[[1]]", "a[]", "a[1,,2]", "a[1-]", "a[-1]", "a[x]", "a[2-1]",
               "a[1-2-3]", ",", "-a", "a[0-1000000]", "a[1-99999999999]", "a[1-9999]b[1-9999]",
               "a[1-600000],b[1-600000]", "a[0-99999999999999999999]");
  CHECK_THAT(refusal([&] { expanded(list); }), Mentions("LIST: ") && Mentions(quote(list)));
}
