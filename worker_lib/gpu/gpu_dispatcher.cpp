#include "worker_lib/gpu/gpu_dispatcher.hpp"

#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {
namespace {

std::optional<int> current_gpu(const cuda::Driver& driver) {
  int ordinal = 0;
  if (driver.missing != nullptr || driver.get_current_device(&ordinal) != cuda::success)
    return std::nullopt;
  return ordinal;
}

}  // namespace

// Empty if the program may use any: xrun gave it none, or a wrapper has renumbered them since.
std::vector<int> GpuDispatcher::own_gpus(const cuda::Driver& driver) const {
  const std::vector<int>& given = context_.world.gpus;
  if (given.empty() || *std::max_element(given.begin(), given.end()) >= driver.device_count())
    return {};
  return given;
}

std::shared_ptr<const Device> GpuDispatcher::device_for(const cuda::Driver& driver,
                                                        const Memory& memory) const {
  const bool is_fixed = memory.kind == Memory::Kind::device;
  if (collectives_) {
    const int ordinal = collectives_->device()->ordinal();
    if (is_fixed && memory.gpu != ordinal) {
      refuse("the buffer is on GPU {}, but this communicator works on GPU {}", memory.gpu, ordinal);
    }
    return collectives_->device();
  }
  const std::vector<int> own = own_gpus(driver);
  const bool is_own = own.empty() || std::find(own.begin(), own.end(), memory.gpu) != own.end();
  if (is_fixed && !is_own) {
    refuse(
        "the buffer is on GPU {}, but this rank's is GPU {}; call cudaSetDevice(xrun_gpu(comm)) "
        "before allocating, or choose GPUs yourself with --gpu-bind none",
        memory.gpu, own.front());
  }
  return std::make_shared<Device>(driver, is_own ? std::max(memory.gpu, 0) : own.front());
}

void GpuDispatcher::start_on(std::shared_ptr<const Device> device, const Signature& first_call) {
  collectives_ = std::make_unique<GpuCollectives>(context_, std::move(device));
  collectives_->start(first_call);
}

void GpuDispatcher::start(const Signature& signature) {
  if (collectives_) {
    collectives_->await_checks();
    if (context_.host != nullptr) context_.host->run(signature, {});
    return;
  }
  const cuda::Driver& driver = lazy_driver_.load();
  const int given = context_.world.gpu < driver.device_count() ? context_.world.gpu : 0;
  const auto device =
      device_for(driver, {Memory::Kind::managed, current_gpu(driver).value_or(given)});
  const Device::Scope scope(*device);
  start_on(device, signature);
}

void GpuDispatcher::run(const Call& call, const Memory& memory, cuda::Stream stream) {
  const auto device = device_for(*lazy_driver_.if_loaded(), memory);
  const Device::Scope scope(*device);
  const bool capturing = is_capturing(device->driver(), stream);
  // CUDA refuses several questions about a stream during its capture, and that spoils the capture.
  if (!capturing && !device->owns(stream)) {
    refuse("the stream does not belong to the primary context of GPU {}", device->ordinal());
  }
  if (capturing && context_.world.size() > 1 && !collectives_) {
    refuse("the GPU route cannot start while a graph is captured; call xrun_gpu_start before");
  }
  if (capturing && collectives_ && collectives_->route() == XRUN_ROUTE_STAGED) {
    refuse("calls on the staged route cannot be captured into a graph; they need NCCL");
  }
  if (!collectives_) start_on(device, call.signature);
  collectives_->run(call, stream, capturing);
}

void GpuDispatcher::wait(cuda::Stream stream) {
  const cuda::Driver* driver = lazy_driver_.if_loaded();
  if (driver == nullptr || driver->missing != nullptr) return;
  // Whose default stream is meant: the communicator's GPU's, or else the current context's.
  std::optional<Device::Scope> for_null_stream;
  if (collectives_) for_null_stream.emplace(*collectives_->device());
  // Where this fails, so does the next call, or else the record of an event.
  int capture = cuda::capture_status_none;
  if (driver->get_capture_status(stream, &capture) == cuda::success &&
      capture != cuda::capture_status_none) {
    refuse("a stream cannot be waited for while it is captured");
  }
  cuda::Context stream_context = nullptr;
  const cuda::Result found = driver->get_stream_context(stream, &stream_context);
  if (found != cuda::success && !collectives_) return;  // CUDA is not in use
  driver->check(found, "use the stream");
  const Device::Scope scope(*driver, stream_context);
  collectives_ ? collectives_->wait(stream) : await_stream(context_, *driver, stream);
}

void GpuDispatcher::finish() {
  if (!collectives_) return;
  const Device& device = *collectives_->device();
  if (device.driver().is_gone()) return;
  const Device::Scope scope(device);
  collectives_->finish();
}

}  // namespace xrun::worker
