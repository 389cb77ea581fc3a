// Streams, events and captured graphs. Each stream has a thread that runs its work a little late.
#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <thread>

#include "driver.hpp"

using namespace stand_in;

namespace {

struct Work {
  std::function<void()> action;
  std::vector<std::shared_ptr<Work>> after;
  std::chrono::steady_clock::time_point due;
  bool done = false;
};

}  // namespace

// The order of issue is a valid order to run in, even if the capture spans streams.
struct CUgraph_st {
  std::vector<std::function<void()>> actions;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  std::vector<CUstream> streams;
  bool invalidated = false;
};

struct CUgraphExec_st {
  std::vector<std::function<void()>> actions;
};

struct CUstream_st {
  CUcontext context;
  bool blocking;
  bool destroyed = false;
  std::deque<std::shared_ptr<Work>> queue;
  CUgraph capture = nullptr;
};

struct CUevent_st {
  CUcontext context;
  bool destroyed = false;
  std::shared_ptr<Work> recorded;
  CUgraph capture = nullptr;
};

namespace {

auto& changed = *new std::condition_variable_any;
auto& captures = *new std::vector<CUgraph>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void await(const std::shared_ptr<Work>& work) {
  changed.wait(driver_lock, [&] { return !work || work->done; });
}

void serve(CUstream stream) {
  sigset_t signals;
  sigfillset(&signals);
  sigdelset(&signals, SIGSEGV);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  in_host_function = true;
  std::unique_lock lock(driver_lock);
  while (true) {
    changed.wait(lock, [&] { return stream->destroyed || !stream->queue.empty(); });
    if (stream->queue.empty()) return;
    const auto work = stream->queue.front();
    for (const auto& earlier : work->after) await(earlier);
    work->after.clear();
    lock.unlock();
    std::this_thread::sleep_until(work->due);
    if (work->action) work->action();
    work->action = nullptr;
    lock.lock();
    work->done = true;
    stream->queue.pop_front();
    changed.notify_all();
  }
}

CUstream make_stream(bool blocking) {
  CUstream stream =
      current_context()->streams.emplace_back(new CUstream_st{current_context(), blocking});
  std::thread(serve, stream).detach();
  return stream;
}

void spoil(CUgraph capture, CUresult result) {
  if (!capture) return;
  capture->invalidated = true;
  throw Refusal{result};
}

// The legacy stream and the blocking streams of its context wait for each other.
std::vector<std::shared_ptr<Work>> last_work_before(CUstream stream) {
  CUstream legacy = stream->context->legacy_stream;
  std::vector<std::shared_ptr<Work>> work;
  for (CUstream other : stream->context->streams) {
    if (stream == legacy && other->blocking)
      spoil(other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    const bool ordered =
        (stream == legacy && other->blocking) || (other == legacy && stream->blocking);
    if ((ordered || other == stream) && !other->queue.empty()) work.push_back(other->queue.back());
  }
  return work;
}

std::shared_ptr<Work> add_work(CUstream stream, const std::function<void()>& action) {
  if (stream->capture) {
    require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (action) stream->capture->actions.push_back(action);
    return nullptr;
  }
  const auto due =
      std::chrono::steady_clock::now() + std::chrono::microseconds(delay_microseconds());
  changed.notify_all();
  return stream->queue.emplace_back(
      std::make_shared<Work>(Work{action, last_work_before(stream), due}));
}

std::vector<std::shared_ptr<Work>> outstanding(CUstream handle) {
  CUstream stream = resolve(handle);
  spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  refuse_beside_capture();
  return last_work_before(stream);
}

CUevent live(CUevent event) {
  require(event && !event->destroyed, CUDA_ERROR_INVALID_HANDLE);
  return event;
}

std::shared_ptr<Work> outstanding(CUevent event) {
  spoil(live(event)->capture, CUDA_ERROR_CAPTURED_EVENT);
  refuse_beside_capture();
  return event->recorded;
}

}  // namespace

CUstream stand_in::resolve(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY) {
    CUstream& legacy = current_context()->legacy_stream;
    return legacy ? legacy : legacy = make_stream(true);
  }
  if (handle == CU_STREAM_PER_THREAD) {
    thread_local std::vector<CUstream> own;
    for (CUstream stream : own) {
      if (stream->context == current_context()) return stream;
    }
    return own.emplace_back(make_stream(true));
  }
  require(!handle->destroyed, CUDA_ERROR_INVALID_HANDLE);
  return handle;
}

CUcontext stand_in::context_of(CUstream handle) { return resolve(handle)->context; }

bool stand_in::is_capturing(CUstream handle) { return resolve(handle)->capture; }

void stand_in::enqueue(CUstream handle, const std::function<void()>& action) {
  add_work(resolve(handle), action);
}

void stand_in::synchronise(CUstream handle) {
  for (const auto& work : outstanding(handle)) await(work);
}

void stand_in::synchronise(CUcontext context) {
  for (CUstream stream : std::vector(context->streams)) {
    spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (!stream->queue.empty()) await(std::shared_ptr(stream->queue.back()));
  }
}

void stand_in::synchronise_exclusively(CUcontext context) {
  const auto end = [](CUcontext of) {
    --of->exclusive_waits;
    changed.notify_all();
  };
  ++context->exclusive_waits;
  const std::unique_ptr<CUctx_st, decltype(end)> waiting(context, end);
  synchronise(context);
}

void stand_in::refuse_beside_capture() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (CUgraph capture : captures) {
    const bool forbids = capture->thread == std::this_thread::get_id()
                             ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
}

CUresult stand_in_enqueue(CUstream stream, const std::function<void()>& action) {
  return call_in_context([&] { enqueue(stream, action); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return stand_in_enqueue(stream, [=] { function(data); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call([&] { *stream = make_stream(!(flags & CU_STREAM_NON_BLOCKING)); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return call_in_context([&] {
    require(resolve(stream) == stream, CUDA_ERROR_INVALID_HANDLE);
    stream->destroyed = true;
    changed.notify_all();
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call([&] {
    spoil(resolve(stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    *context = context_of(stream);
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return call_in_context([&] { require(outstanding(stream).empty(), CUDA_ERROR_NOT_READY); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call_in_context([&] { synchronise(stream); });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned /*flags*/) {
  return call_in_context([&] {
    CUstream stream = resolve(handle);
    if (CUgraph capture = live(event)->capture) {
      require(!capture->streams.empty());
      if (stream->capture == capture) return;
      spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
      if (stream == stream->context->legacy_stream)
        spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
      capture->streams.emplace_back(stream)->capture = capture;
    } else if (event->recorded) {
      spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
      add_work(stream, nullptr)->after.push_back(event->recorded);
    }
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return call([&] { *event = new CUevent_st{current_context()}; });
}

CUresult cuEventDestroy(CUevent event) {
  return call_in_context([&] { live(event)->destroyed = true; });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return call_in_context([&] {
    CUstream stream = resolve(handle);
    require(live(event)->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    event->recorded = add_work(stream, nullptr);
    event->capture = stream->capture;
  });
}

CUresult cuEventQuery(CUevent event) {
  return call_in_context([&] {
    changed.wait(driver_lock, [&] { return live(event)->context->exclusive_waits == 0; });
    const auto work = outstanding(event);
    if (static const bool waits = knob("STAND_IN_QUERY_BLOCKS", 0); waits) await(work);
    require(!work || work->done, CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return call_in_context([&] { await(outstanding(event)); });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call([&] { std::swap(*mode, thread_mode); });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call_in_context([&] {
    CUstream stream = resolve(handle);
    for (CUstream other : stream->context->streams) {
      require(stream != stream->context->legacy_stream || !other->blocking || !other->capture,
              CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    *status = stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream->capture && stream->capture->invalidated)
      *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  });
}

// The first form, which cuda.h no longer declares and the driver still has.
#undef cuStreamGetCaptureInfo
extern "C" [[gnu::visibility("default")]] CUresult cuStreamGetCaptureInfo(
    CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id) {
  if (const CUresult result = cuStreamIsCapturing(handle, status)) return result;
  return call([&] {
    if (CUgraph capture = resolve(handle)->capture) *id = reinterpret_cast<uintptr_t>(capture);
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call_in_context([&] {
    CUstream stream = resolve(handle);
    require(stream != stream->context->legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    stream->capture =
        captures.emplace_back(new CUgraph_st{{}, mode, std::this_thread::get_id(), {stream}});
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call_in_context([&] {
    CUgraph capture = resolve(handle)->capture;
    require(capture && capture->streams[0] == resolve(handle), CUDA_ERROR_ILLEGAL_STATE);
    for (CUstream stream : capture->streams) stream->capture = nullptr;
    capture->streams.clear();
    std::erase(captures, capture);
    if (capture->invalidated) capture->actions.clear();
    *graph = capture->invalidated ? nullptr : capture;
    require(*graph, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return call_in_context([&] {
    require(graph);
    *executable = new CUgraphExec_st{graph->actions};
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return call_in_context([&] {
    require(executable);
    for (const auto& action : executable->actions) enqueue(stream, action);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call_in_context([&] {
    require(graph);
    graph->actions.clear();
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call_in_context([&] {
    require(executable);
    delete executable;
  });
}
