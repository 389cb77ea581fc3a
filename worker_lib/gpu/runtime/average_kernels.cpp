#include "worker_lib/gpu/runtime/average_kernels.hpp"

#include <fmt/core.h>

namespace xrun::worker::average_kernels {
namespace {

struct Recipe {
  int in_bits;
  int out_bits;
  const char* arithmetic;  // from %x to %y
};

// In the order of Kernel. Older GPUs have no bf16 instructions, so it is rounded to even by hand.
constexpr Recipe recipes[] = {{16, 16, R"(
  cvt.u32.u16 %bits, %x;
  shl.b32 %bits, %bits, 16;
  div.rn.f32 %bits, %bits, %divisor32;
  setp.nan.f32 %is_nan, %bits, %bits;
  shr.u32 %odd, %bits, 16;
  and.b32 %odd, %odd, 1;
  add.u32 %bits, %bits, %odd;
  add.u32 %bits, %bits, 0x7fff;
  shr.u32 %bits, %bits, 16;
  selp.b32 %bits, 0x7fff, %bits, %is_nan;
  cvt.u16.u32 %y, %bits;)"},
                              {32, 32, R"(
  div.rn.f32 %y, %x, %divisor32;)"},
                              {64, 64, R"(
  div.rn.f64 %y, %x, %divisor64;)"},
                              {16, 32, R"(
  cvt.f32.f16 %y, %x;)"},
                              {32, 16, R"(
  div.rn.f32 %bits, %x, %divisor32;
  cvt.rn.f16.f32 %y, %bits;)"}};
static_assert(std::size(recipes) == names.size());

// Leaves the thread's first element in %index, and that element's addresses in %from and %to.
constexpr const char* opening = R"(
.visible .entry {name}(.param .u64 out, .param .u64 in, .param .u64 count, .param .u64 stride,
                       .param .u32 divisor)
{{
  .reg .pred %is_nan, %inside<{per_thread}>;
  .reg .b{in_bits} %x, %loaded<{per_thread}>;
  .reg .b{out_bits} %y;
  .reg .b32 %number, %bits, %odd, %divisor32;
  .reg .b64 %out, %in, %count, %stride, %row, %index, %from, %to, %divisor64;
  ld.param.u64 %out, [out];
  ld.param.u64 %in, [in];
  ld.param.u64 %count, [count];
  ld.param.u64 %stride, [stride];
  ld.param.u32 %number, [divisor];
  cvt.rn.f32.u32 %divisor32, %number;
  cvt.rn.f64.u32 %divisor64, %number;
  cvta.to.global.u64 %out, %out;
  cvta.to.global.u64 %in, %in;
  mov.u32 %number, %ctaid.y;
  cvt.u64.u32 %row, %number;
  mov.u32 %number, %tid.x;
  cvt.u64.u32 %index, %number;
  mov.u32 %number, %ctaid.x;
  mad.wide.u32 %index, %number, {per_block}, %index;
  mad.lo.u64 %from, %row, %stride, %index;
  mad.lo.u64 %from, %from, {in_bytes}, %in;
  mad.lo.u64 %to, %row, %count, %index;
  mad.lo.u64 %to, %to, {out_bytes}, %out;)";

constexpr const char* load = R"(
  setp.lt.u64 %inside{turn}, %index, %count;
  @%inside{turn} ld.global.b{bits} %loaded{turn}, [%from+{offset}];
  add.u64 %index, %index, {threads};)";

constexpr const char* store = R"(
  mov.b{in_bits} %x, %loaded{turn};{arithmetic}
  @%inside{turn} st.global.b{out_bits} [%to+{offset}], %y;)";

std::string entry(const char* name, const Recipe& recipe) {
  using fmt::arg;
  const auto [in_bits, out_bits, arithmetic] = recipe;
  std::string text =
      fmt::format(fmt::runtime(opening), arg("name", name), arg("in_bits", in_bits),
                  arg("out_bits", out_bits), arg("in_bytes", in_bits / 8),
                  arg("out_bytes", out_bits / 8), arg("per_thread", elements_per_thread),
                  arg("per_block", elements_per_thread * threads_per_block));
  // All loads come first, so that a thread waits for memory only once.
  for (unsigned turn = 0; turn < elements_per_thread; ++turn) {
    text += fmt::format(fmt::runtime(load), arg("turn", turn), arg("bits", in_bits),
                        arg("offset", turn * threads_per_block * in_bits / 8),
                        arg("threads", threads_per_block));
  }
  for (unsigned turn = 0; turn < elements_per_thread; ++turn) {
    text += fmt::format(fmt::runtime(store), arg("turn", turn), arg("in_bits", in_bits),
                        arg("out_bits", out_bits), arg("arithmetic", arithmetic),
                        arg("offset", turn * threads_per_block * out_bits / 8));
  }
  return text + "\n  ret;\n}\n";
}

}  // namespace

std::string ptx() {
  std::string text = ".version 6.0\n.target sm_50\n.address_size 64\n";
  for (size_t i = 0; i < names.size(); ++i) text += entry(names[i], recipes[i]);
  return text;
}

}  // namespace xrun::worker::average_kernels
