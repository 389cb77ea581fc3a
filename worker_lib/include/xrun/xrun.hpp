// libxrun for C++20: ownership, ranges and exceptions over xrun/xrun.h.
#pragma once

#include <xrun/xrun.h>

#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace xrun {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(xrun_status status, const std::string& message) : runtime_error(message), status_(status) {}
  xrun_status status() const { return status_; }

  static void check(xrun_status status) {
    if (status != XRUN_OK) throw Error(status, xrun_last_error());
  }

  static void require(bool holds, const char* otherwise) {
    if (!holds) throw Error(XRUN_ERROR_ARGUMENT, otherwise);
  }

 private:
  xrun_status status_;
};

// The bits of 16-bit floats. Specialise dtype_of to pass a type of your own.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <typename T>
struct dtype_of;
template <>
struct dtype_of<Float16> : std::integral_constant<xrun_dtype, XRUN_F16> {};
template <>
struct dtype_of<BFloat16> : std::integral_constant<xrun_dtype, XRUN_BF16> {};
template <>
struct dtype_of<float> : std::integral_constant<xrun_dtype, XRUN_F32> {};
template <>
struct dtype_of<double> : std::integral_constant<xrun_dtype, XRUN_F64> {};
template <>
struct dtype_of<int32_t> : std::integral_constant<xrun_dtype, XRUN_I32> {};
template <std::signed_integral T>
requires(sizeof(T) == 8)  // both long and long long
    struct dtype_of<T> : std::integral_constant<xrun_dtype, XRUN_I64> {
};
template <>
struct dtype_of<uint8_t> : std::integral_constant<xrun_dtype, XRUN_U8> {};
template <>
struct dtype_of<int8_t> : std::integral_constant<xrun_dtype, XRUN_I8> {};

// A span, vector, array or the like.
template <typename Range>
concept Buffer = requires(Range& range) {
  std::span(range);
};

// A call that goes on in the background. Declare it after its buffers, since its destructor waits.
// An error found there is thrown by the communicator's next call. If an exception is passing, and
// the call is not done, it aborts first: the other ranks might never come.
class [[nodiscard]] Request {
 public:
  Request() = default;
  explicit Request(xrun_request* request) : request_(request, Finish{std::uncaught_exceptions()}) {}

  // Whether wait() would return, or throw, at once.
  bool done() const {
    int is_done = 1;
    if (request_) Error::check(xrun_request_test(request_.get(), &is_done));
    return is_done != 0;
  }

  // A second call does nothing.
  void wait() {
    if (request_) Error::check(xrun_request_wait(request_.release()));
  }

 private:
  struct Finish {
    int exceptions_at_start;

    void operator()(xrun_request* request) const {
      int is_done = 1;
      if (std::uncaught_exceptions() > exceptions_at_start) xrun_request_test(request, &is_done);
      if (is_done == 0) xrun_request_abort(request, "an exception left a request unfinished");
      xrun_request_wait(request);
    }
  };

  std::unique_ptr<xrun_request, Finish> request_;
};

// The communicator's calls during its life are made as one, at its end. If an exception ends it,
// none is made.
class [[nodiscard]] Group {
 public:
  explicit Group(xrun_comm* comm) : comm_(comm) { Error::check(xrun_group_start(comm)); }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() noexcept(false) {  // NOLINT(bugprone-exception-escape): not while another passes
    if (comm_ == nullptr) return;
    if (std::uncaught_exceptions() == exceptions_at_start_) {
      Error::check(xrun_group_end(comm_));
    } else {
      xrun_group_cancel(comm_);
    }
  }

  // Ends it now, and lets its calls go on in the background.
  Request start() {
    Error::require(comm_ != nullptr, "the group has started already");
    xrun_request* request = nullptr;
    Error::check(xrun_igroup_end(comm_, &request));
    comm_ = nullptr;
    return Request(request);
  }

 private:
  xrun_comm* comm_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

class Communicator {
 public:
  using Counts = std::span<const size_t>;  // one for each rank

  explicit Communicator(const xrun_options* options = nullptr) {
    xrun_comm* comm = nullptr;
    Error::check(xrun_init(options, &comm));
    comm_.reset(comm);
  }

  xrun_comm* get() const { return comm_.get(); }

  int rank() const { return xrun_rank(get()); }
  int size() const { return xrun_size(get()); }
  int local_rank() const { return xrun_local_rank(get()); }
  int local_size() const { return xrun_local_size(get()); }
  int node_rank() const { return xrun_node_rank(get()); }
  int num_nodes() const { return xrun_num_nodes(get()); }
  int gpu() const { return xrun_gpu(get()); }

  // Nothing for XRUN_NO_COLOR.
  std::optional<Communicator> split(int color, int key = 0) {
    xrun_comm* part = nullptr;
    Error::check(xrun_split(get(), color, key, &part));
    if (part == nullptr) return std::nullopt;
    return Communicator(Owner(part));
  }

  Communicator subset(std::span<const int> ranks) {
    xrun_comm* part = nullptr;
    Error::check(xrun_subset(get(), ranks.data(), static_cast<int>(ranks.size()), &part));
    return Communicator(Owner(part));
  }

  Group group() { return Group(get()); }

  void barrier() { Error::check(xrun_barrier(get())); }
  void wait(void* stream = nullptr) { Error::check(xrun_wait(get(), stream)); }
  void abort(const std::string& reason) { Error::check(xrun_abort(get(), reason.c_str())); }

  void gpu_start() { Error::check(xrun_gpu_start(get())); }
  xrun_gpu_info gpu_describe(int some_rank) const {
    xrun_gpu_info info = XRUN_GPU_INFO_INIT;
    Error::check(xrun_gpu_describe(get(), some_rank, &info));
    return info;
  }
  std::string gpu_report() const {
    const char* text = nullptr;
    Error::check(xrun_gpu_report(get(), &text));
    return text;
  }

  // GPU memory is passed as a std::span over it.
  void allreduce(const Buffer auto& in, Buffer auto&& out, xrun_op op = XRUN_SUM,
                 void* stream = nullptr) {
    Error::require(std::size(in) == std::size(out), "allreduce: in and out differ in size");
    Error::check(xrun_allreduce(get(), std::data(in), std::data(out), std::size(in), dtype(in, out),
                                op, stream));
  }

  void allreduce(Buffer auto&& in_place, xrun_op op = XRUN_SUM, void* stream = nullptr) {
    allreduce(in_place, in_place, op, stream);
  }

  void broadcast(Buffer auto&& in_place, int root, void* stream = nullptr) {
    Error::check(xrun_broadcast(get(), std::data(in_place), std::data(in_place),
                                std::size(in_place), dtype(in_place, in_place), root, stream));
  }

  void allgather(const Buffer auto& in, Buffer auto&& out, void* stream = nullptr) {
    Error::require(std::size(out) == std::size(in) * static_cast<size_t>(size()),
                   "allgather: out must hold a copy of in for each rank");
    Error::check(xrun_allgather(get(), std::data(in), std::data(out), std::size(in), dtype(in, out),
                                stream));
  }

  void reduce_scatter(const Buffer auto& in, Buffer auto&& out, xrun_op op = XRUN_SUM,
                      void* stream = nullptr) {
    Error::require(std::size(in) == std::size(out) * static_cast<size_t>(size()),
                   "reduce_scatter: in must hold a block like out for each rank");
    Error::check(xrun_reduce_scatter(get(), std::data(in), std::data(out), std::size(out),
                                     dtype(in, out), op, stream));
  }

  // `out` is used only on the root.
  void reduce(const Buffer auto& in, Buffer auto&& out, int root, xrun_op op = XRUN_SUM,
              void* stream = nullptr) {
    Error::require(rank() != root || std::size(in) == std::size(out),
                   "reduce: in and out differ in size");
    Error::check(xrun_reduce(get(), std::data(in), std::data(out), std::size(in), dtype(in, out),
                             op, root, stream));
  }

  void allgatherv(const Buffer auto& in, Buffer auto&& out, Counts counts, void* stream = nullptr) {
    Error::require(holds(out, counts) && std::size(in) == counts[static_cast<size_t>(rank())],
                   "allgatherv: out must hold a count for each rank, and in this rank's");
    Error::check(xrun_allgatherv(get(), std::data(in), std::data(out), counts.data(),
                                 dtype(in, out), stream));
  }

  void alltoall(const Buffer auto& in, Buffer auto&& out, void* stream = nullptr) {
    const auto ranks = static_cast<size_t>(size());
    Error::require(std::size(in) == std::size(out) && std::size(in) % ranks == 0,
                   "alltoall: in and out must hold an equal block for each rank");
    Error::check(xrun_alltoall(get(), std::data(in), std::data(out), std::size(in) / ranks,
                               dtype(in, out), stream));
  }

  void alltoallv(const Buffer auto& in, Counts in_counts, Buffer auto&& out, Counts out_counts,
                 void* stream = nullptr) {
    Error::require(holds(in, in_counts) && holds(out, out_counts),
                   "alltoallv: in and out must each hold their count for each rank");
    Error::check(xrun_alltoallv(get(), std::data(in), in_counts.data(), std::data(out),
                                out_counts.data(), dtype(in, out), stream));
  }

  void send(const Buffer auto& in, int destination, int tag = 0, void* stream = nullptr) {
    Error::check(
        xrun_send(get(), std::data(in), std::size(in), dtype(in, in), destination, tag, stream));
  }

  void recv(Buffer auto&& out, int source, int tag = 0, void* stream = nullptr) {
    Error::check(
        xrun_recv(get(), std::data(out), std::size(out), dtype(out, out), source, tag, stream));
  }

  // `source` is written when `out` is.
  void recv_any(Buffer auto&& out, int& source, int tag = 0) {
    Error::check(
        xrun_recv_any(get(), std::data(out), std::size(out), dtype(out, out), &source, tag));
  }

  // The asynchronous forms take the same arguments.
  Request ibarrier() {
    return start([&] { barrier(); });
  }
  Request iallreduce(auto&&... all) {
    return start([&] { allreduce(all...); });
  }
  Request ibroadcast(auto&&... all) {
    return start([&] { broadcast(all...); });
  }
  Request iallgather(auto&&... all) {
    return start([&] { allgather(all...); });
  }
  Request ireduce_scatter(auto&&... all) {
    return start([&] { reduce_scatter(all...); });
  }
  Request ireduce(auto&&... all) {
    return start([&] { reduce(all...); });
  }
  Request iallgatherv(auto&&... all) {
    return start([&] { allgatherv(all...); });
  }
  Request ialltoall(auto&&... all) {
    return start([&] { alltoall(all...); });
  }
  Request ialltoallv(auto&&... all) {
    return start([&] { alltoallv(all...); });
  }
  Request isend(auto&&... all) {
    return start([&] { send(all...); });
  }
  Request irecv(auto&&... all) {
    return start([&] { recv(all...); });
  }
  Request irecv_any(auto&&... all) {
    return start([&] { recv_any(all...); });
  }

 private:
  struct Finalize {
    void operator()(xrun_comm* comm) const { xrun_finalize(comm); }
  };
  using Owner = std::unique_ptr<xrun_comm, Finalize>;

  explicit Communicator(Owner comm) : comm_(std::move(comm)) {}

  // A group of one call is that call.
  template <typename Call>
  Request start(const Call& call) {
    Group one(get());
    call();
    return one.start();
  }

  bool holds(const auto& buffer, Counts counts) const {
    return std::ssize(counts) == size() &&
           std::size(buffer) == std::accumulate(counts.begin(), counts.end(), size_t{0});
  }

  static constexpr xrun_dtype dtype(const auto& in, const auto& out) {
    using Element = std::remove_cvref_t<decltype(*std::data(in))>;
    static_assert(std::is_same_v<Element, std::remove_cvref_t<decltype(*std::data(out))>>,
                  "in and out must hold one type");
    return dtype_of<Element>::value;
  }

  Owner comm_;
};

}  // namespace v1
}  // namespace xrun
