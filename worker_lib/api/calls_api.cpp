// The calls of xrun/xrun.h that move data, and their groups and requests.
#include <xrun/xrun.h>

#include "worker_lib/api/handles.hpp"

using namespace xrun;
using namespace xrun::worker;

namespace {

Call call_on(const Communicator& communicator, const Arguments& arguments) {
  return make_call(arguments, communicator.world().rank, communicator.world().size());
}

xrun_status run(const char* function, xrun_comm* comm, const Arguments& arguments, void* stream) {
  return guarded(function, [&] {
    Call call = call_on(usable(comm), arguments);
    comm->communicator->run(call, stream);
  });
}

xrun_status start(const char* function, xrun_comm* comm, const Arguments& arguments, void* stream,
                  xrun_request** request) {
  return guarded(function, [&] {
    xrun_request*& made = place_for(request, "request");
    Request parts = usable(comm).start(call_on(usable(comm), arguments), stream);
    made = new xrun_request{comm->communicator, std::move(parts), comm->communicator->ending()};
  });
}

Arguments uneven(Kind kind, const void* in, const size_t* in_counts, void* out,
                 const size_t* out_counts, xrun_dtype dtype) {
  return {.kind = kind,
          .in = in,
          .out = out,
          .dtype = dtype,
          .in_counts = in_counts,
          .out_counts = out_counts};
}

Arguments from_any_rank(void* out, size_t count, xrun_dtype dtype, int* source, int tag) {
  return {.kind = Kind::receive,
          .out = out,
          .count = count,
          .dtype = dtype,
          .tag = tag,
          .from_any_rank = true,
          .source = source};
}

}  // namespace

xrun_status xrun_barrier(xrun_comm* comm) { return run(__func__, comm, {Kind::barrier}, nullptr); }

xrun_status xrun_ibarrier(xrun_comm* comm, xrun_request** request) {
  return start(__func__, comm, {Kind::barrier}, nullptr, request);
}

xrun_status xrun_allreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, xrun_op op, void* stream) {
  return run(__func__, comm, {Kind::allreduce, in, out, count, dtype, op}, stream);
}

xrun_status xrun_iallreduce(xrun_comm* comm, const void* in, void* out, size_t count,
                            xrun_dtype dtype, xrun_op op, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::allreduce, in, out, count, dtype, op}, stream, request);
}

xrun_status xrun_broadcast(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, int root, void* stream) {
  return run(__func__, comm, {Kind::broadcast, in, out, count, dtype, XRUN_SUM, root}, stream);
}

xrun_status xrun_ibroadcast(xrun_comm* comm, const void* in, void* out, size_t count,
                            xrun_dtype dtype, int root, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::broadcast, in, out, count, dtype, XRUN_SUM, root}, stream,
               request);
}

xrun_status xrun_allgather(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, void* stream) {
  return run(__func__, comm, {Kind::allgather, in, out, count, dtype}, stream);
}

xrun_status xrun_iallgather(xrun_comm* comm, const void* in, void* out, size_t count,
                            xrun_dtype dtype, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::allgather, in, out, count, dtype}, stream, request);
}

xrun_status xrun_reduce_scatter(xrun_comm* comm, const void* in, void* out, size_t count,
                                xrun_dtype dtype, xrun_op op, void* stream) {
  return run(__func__, comm, {Kind::reduce_scatter, in, out, count, dtype, op}, stream);
}

xrun_status xrun_ireduce_scatter(xrun_comm* comm, const void* in, void* out, size_t count,
                                 xrun_dtype dtype, xrun_op op, void* stream,
                                 xrun_request** request) {
  return start(__func__, comm, {Kind::reduce_scatter, in, out, count, dtype, op}, stream, request);
}

xrun_status xrun_reduce(xrun_comm* comm, const void* in, void* out, size_t count, xrun_dtype dtype,
                        xrun_op op, int root, void* stream) {
  return run(__func__, comm, {Kind::reduce, in, out, count, dtype, op, root}, stream);
}

xrun_status xrun_ireduce(xrun_comm* comm, const void* in, void* out, size_t count, xrun_dtype dtype,
                         xrun_op op, int root, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::reduce, in, out, count, dtype, op, root}, stream, request);
}

xrun_status xrun_allgatherv(xrun_comm* comm, const void* in, void* out, const size_t* counts,
                            xrun_dtype dtype, void* stream) {
  return run(__func__, comm, uneven(Kind::allgatherv, in, nullptr, out, counts, dtype), stream);
}

xrun_status xrun_iallgatherv(xrun_comm* comm, const void* in, void* out, const size_t* counts,
                             xrun_dtype dtype, void* stream, xrun_request** request) {
  return start(__func__, comm, uneven(Kind::allgatherv, in, nullptr, out, counts, dtype), stream,
               request);
}

xrun_status xrun_alltoall(xrun_comm* comm, const void* in, void* out, size_t count,
                          xrun_dtype dtype, void* stream) {
  return run(__func__, comm, {Kind::alltoall, in, out, count, dtype}, stream);
}

xrun_status xrun_ialltoall(xrun_comm* comm, const void* in, void* out, size_t count,
                           xrun_dtype dtype, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::alltoall, in, out, count, dtype}, stream, request);
}

xrun_status xrun_alltoallv(xrun_comm* comm, const void* in, const size_t* in_counts, void* out,
                           const size_t* out_counts, xrun_dtype dtype, void* stream) {
  return run(__func__, comm, uneven(Kind::alltoallv, in, in_counts, out, out_counts, dtype),
             stream);
}

xrun_status xrun_ialltoallv(xrun_comm* comm, const void* in, const size_t* in_counts, void* out,
                            const size_t* out_counts, xrun_dtype dtype, void* stream,
                            xrun_request** request) {
  return start(__func__, comm, uneven(Kind::alltoallv, in, in_counts, out, out_counts, dtype),
               stream, request);
}

xrun_status xrun_send(xrun_comm* comm, const void* in, size_t count, xrun_dtype dtype,
                      int destination, int tag, void* stream) {
  return run(__func__, comm, {Kind::send, in, nullptr, count, dtype, XRUN_SUM, destination, tag},
             stream);
}

xrun_status xrun_isend(xrun_comm* comm, const void* in, size_t count, xrun_dtype dtype,
                       int destination, int tag, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::send, in, nullptr, count, dtype, XRUN_SUM, destination, tag},
               stream, request);
}

xrun_status xrun_recv(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype, int source,
                      int tag, void* stream) {
  return run(__func__, comm, {Kind::receive, nullptr, out, count, dtype, XRUN_SUM, source, tag},
             stream);
}

xrun_status xrun_irecv(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype, int source,
                       int tag, void* stream, xrun_request** request) {
  return start(__func__, comm, {Kind::receive, nullptr, out, count, dtype, XRUN_SUM, source, tag},
               stream, request);
}

xrun_status xrun_recv_any(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype, int* source,
                          int tag) {
  return run(__func__, comm, from_any_rank(out, count, dtype, source, tag), nullptr);
}

xrun_status xrun_irecv_any(xrun_comm* comm, void* out, size_t count, xrun_dtype dtype, int* source,
                           int tag, xrun_request** request) {
  return start(__func__, comm, from_any_rank(out, count, dtype, source, tag), nullptr, request);
}

xrun_status xrun_group_start(xrun_comm* comm) {
  return guarded(__func__, [&] { usable(comm).open_group(); });
}

xrun_status xrun_group_end(xrun_comm* comm) {
  return guarded(__func__, [&] { usable(comm).close_group(true); });
}

xrun_status xrun_group_cancel(xrun_comm* comm) {
  return guarded(__func__, [&] { usable(comm).cancel_group(); });
}

xrun_status xrun_igroup_end(xrun_comm* comm, xrun_request** request) {
  return guarded(__func__, [&] {
    xrun_request*& made = place_for(request, "request");
    Request parts = usable(comm).close_group(false);
    made = new xrun_request{comm->communicator, std::move(parts), comm->communicator->ending()};
  });
}

xrun_status xrun_request_wait(xrun_request* request) {
  const std::unique_ptr<xrun_request> owner(request);
  return guarded(__func__, [&] {
    if (request == nullptr) refuse("the request is null");
    if (const auto communicator = request->communicator.lock())
      usable(*communicator).await(request->parts);
    if (!request->parts.has_succeeded()) request->ending.get();
  });
}

xrun_status xrun_request_test(xrun_request* request, int* done) {
  return guarded(__func__, [&] {
    if (request == nullptr) refuse("the request is null");
    if (done == nullptr) refuse("there is nowhere to put the answer");
    const auto communicator = request->communicator.lock();
    *done = !communicator || usable(*communicator).test(request->parts);
  });
}

xrun_status xrun_request_abort(xrun_request* request, const char* reason) {
  return guarded(__func__, [&] {
    if (request == nullptr) refuse("the request is null");
    if (const auto communicator = request->communicator.lock())
      usable(*communicator).abort(reason != nullptr ? reason : "no reason given");
  });
}
