#include "worker_lib/core/arguments.hpp"

#include "unit/catch.hpp"

using namespace xrun::worker;
using xrun::Kind;

TEST_CASE("arguments that cannot work are refused by name") {
  float data[12];
  const auto check = [](const Arguments& arguments) { return make_call(arguments, 1, 3); };
  CHECK_THROWS_WITH(check({Kind::allreduce, nullptr, data, 1}), "in is null");
  CHECK_THROWS_WITH(check({Kind::allreduce, data, data, 1, 8}), Mentions("xrun_dtype"));
  CHECK_THROWS_WITH(check({Kind::allreduce, data, data, 1, XRUN_F32, -1}), Mentions("xrun_op"));
  CHECK_THROWS_WITH(check({Kind::allreduce, data, data, SIZE_MAX / 4, XRUN_F32}),
                    Mentions("memory"));
  CHECK_THROWS_WITH(check({Kind::allreduce, data, data + 1, 4, XRUN_F32}), Mentions("overlap"));
  CHECK_THROWS_WITH(check({Kind::allreduce, data + 1, data, 4, XRUN_F32}), Mentions("overlap"));
  CHECK_THROWS_WITH(check({Kind::allgather, data + 8, data, 4, XRUN_F32}), Mentions("overlap"));
  CHECK_THROWS_WITH(check({Kind::broadcast, data, data, 1, XRUN_F32, 0, 3}), Mentions("root is 3"));
  CHECK(check({Kind::allgather, data + 4, data, 4, XRUN_F32}).bytes() == 16);
  CHECK(check({Kind::allreduce, nullptr, nullptr, 0}).bytes() == 0);
}

TEST_CASE("uneven blocks that cannot work are refused by name") {
  char data[12];
  const size_t counts[] = {1, 2, 3};
  const size_t others[] = {3, 1, 2};
  const size_t too_many[] = {SIZE_MAX / 2, 2, SIZE_MAX / 2};
  const auto check = [&](Kind kind, const char* in, const size_t* out_counts) {
    return make_call(
        {.kind = kind, .in = in, .out = data, .in_counts = counts, .out_counts = out_counts}, 1, 3);
  };
  CHECK_THROWS_WITH(check(Kind::allgatherv, data + 6, nullptr), "the counts are null");
  CHECK_THROWS_WITH(check(Kind::allgatherv, data + 6, too_many), Mentions("memory"));
  CHECK_THROWS_WITH(check(Kind::allgatherv, nullptr, counts), "in is null");
  CHECK_THROWS_WITH(check(Kind::allgatherv, data + 2, counts), Mentions("overlap"));
  CHECK(check(Kind::allgatherv, data + 1, counts).bytes() == 6);
  CHECK_THROWS_WITH(check(Kind::alltoallv, data + 5, counts), Mentions("in place"));
  CHECK_THROWS_WITH(check(Kind::alltoallv, data + 6, others), Mentions("expects 1"));
  CHECK(check(Kind::alltoallv, data + 6, counts).out_block(2).size() == 3);
}
