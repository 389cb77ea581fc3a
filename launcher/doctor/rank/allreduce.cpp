#include "launcher/doctor/rank/allreduce.hpp"

#include <xrun/xrun.h>

#include <cmath>
#include <functional>

#include "common/text/duration.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/rank/cuda.hpp"
#include "launcher/doctor/rank/output.hpp"

namespace xrun::doctor {
namespace {

class AllreduceTrial {
 public:
  void run() {
    if (number_from_xrun("XRUN_LOCAL_RANK") == 0) {
      const Environment environment = current_environment();
      emit(JobAddress{lookup(environment, "XRUN_IFNAME").value_or(""),
                      lookup(environment, "XRUN_ADDR").value_or("")});
    }
    must(xrun_init(nullptr, &comm_));
    try_host_memory();
    if (const std::optional<Cuda> cuda = open_gpu_if_all_can()) try_gpu_memory(*cuda);
    must(xrun_finalize(comm_));
  }

 private:
  static constexpr size_t count = size_t{2} << 20;
  static constexpr size_t bytes = count * sizeof(float);

  void must(xrun_status status) const {
    if (status == XRUN_OK) return;
    // libxrun tells the launcher a better cause, if it has one.
    fail(on_gpu_ && status == XRUN_ERROR_SYSTEM ? Cause::cuda : Cause::other, "{}",
         xrun_last_error());
  }

  void emit_once(Finding finding) const {
    if (xrun_rank(comm_) == 0) emit(std::move(finding));
  }

  // Small whole numbers, whose sums are exact in any order.
  std::vector<float> contribution() const {
    std::vector<float> data(count);
    const size_t parity = xrun_rank(comm_) % 2;
    for (size_t i = 0; i < count; ++i) data[i] = static_cast<float>(i % 7 + parity);
    return data;
  }

  void verify(const std::vector<float>& sums) const {
    const size_t size = xrun_size(comm_);
    for (size_t i = 0; i < count; ++i) {
      const size_t right = i % 7 * size + size / 2;
      if (sums[i] != static_cast<float>(right)) {
        fail("rank {} got {} for a sum that is {}", xrun_rank(comm_), sums[i], right);
      }
    }
  }

  // Nanoseconds for the best of some rounds, by the slowest rank. A slow network gets fewer rounds.
  int64_t time(int rounds, const std::function<void()>& call) const {
    double best = 1e9;
    for (double spent = 0; rounds > 0 && spent < 1; --rounds) {
      const auto start = Clock::now();
      call();
      double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      must(xrun_allreduce(comm_, &seconds, &seconds, 1, XRUN_F64, XRUN_MAX, nullptr));
      best = std::min(best, seconds);
      spent += seconds;
    }
    return std::llround(best * 1e9);
  }

  Timing measure(const void* in, void* out) const {
    const auto sum = [&](size_t elements) {
      must(xrun_allreduce(comm_, in, out, elements, XRUN_F32, XRUN_SUM, nullptr));
      if (on_gpu_) must(xrun_wait(comm_, nullptr));
    };
    const int64_t small = time(20, [&] { sum(1); });
    sum(count);  // pays for first touches
    return {on_gpu_ ? Timing::Kind::gpu : Timing::Kind::host, bytes, time(3, [&] { sum(count); }),
            small};
  }

  void try_host_memory() const {
    const std::vector<float> in = contribution();
    std::vector<float> out(count);
    const Timing timing = measure(in.data(), out.data());
    verify(out);
    must(xrun_barrier(comm_));  // every rank has verified
    emit_once(timing);
  }

  // A host whose driver does not work has been reported already, and leaves the job a CPU job.
  std::optional<Cuda> open_gpu_if_all_can() const {
    std::optional<Cuda> cuda;
    int count_here = 0;
    try {
      if (xrun_gpu(comm_) >= 0) cuda = Cuda::from(SharedLibrary::open(Cuda::file));
      if (cuda && cuda->init(0) == 0) cuda->count_devices(&count_here);
    } catch (const Error&) {
      cuda.reset();
    }
    int32_t all_can = cuda && count_here > 0 ? 1 : 0;
    must(xrun_allreduce(comm_, &all_can, &all_can, 1, XRUN_I32, XRUN_MIN, nullptr));
    return all_can == 1 ? cuda : std::nullopt;
  }

  void try_gpu_memory(const Cuda& cuda) {
    on_gpu_ = true;
    void* context = nullptr;
    cuda.check(cuda.retain_primary_context(&context, cuda.device(xrun_gpu(comm_))), "open the GPU");
    cuda.check(cuda.set_context(context), "use the GPU");
    must(xrun_gpu_start(comm_));
    const char* report = nullptr;
    must(xrun_gpu_report(comm_, &report));
    for (const std::string_view line : split(trim(report), '\n')) {
      emit_once(GpuReport{std::string(line)});
    }

    std::vector<float> data = contribution();
    void* in = nullptr;
    void* out = nullptr;
    cuda.check(cuda.allocate(&in, bytes), "allocate memory");
    cuda.check(cuda.allocate(&out, bytes), "allocate memory");
    cuda.check(cuda.copy_in(in, data.data(), bytes), "copy to the GPU");
    const Timing timing = measure(in, out);
    cuda.check(cuda.copy_out(data.data(), out, bytes), "copy from the GPU");
    verify(data);
    must(xrun_barrier(comm_));
    emit_once(timing);
  }

  xrun_comm* comm_ = nullptr;
  bool on_gpu_ = false;
};

}  // namespace

void probe_allreduce() { AllreduceTrial().run(); }

}  // namespace xrun::doctor
