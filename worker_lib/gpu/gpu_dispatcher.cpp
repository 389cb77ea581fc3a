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
  if (device_) {
    const int ordinal = device_->ordinal();
    if (is_fixed && memory.gpu != ordinal) {
      refuse("the buffer is on GPU {}, but this communicator works on GPU {}", memory.gpu, ordinal);
    }
    return device_;
  }
  const int given = context_.world.gpu < driver.device_count() ? context_.world.gpu : 0;
  const int wanted = memory.gpu >= 0 ? memory.gpu : current_gpu(driver).value_or(given);
  const std::vector<int> own = own_gpus(driver);
  const bool is_own = own.empty() || std::find(own.begin(), own.end(), wanted) != own.end();
  if (is_fixed && !is_own) {
    refuse(
        "the buffer is on GPU {}, but this rank's is GPU {}; call cudaSetDevice(xrun_gpu(comm)) "
        "before allocating, or choose GPUs yourself with --gpu-bind none",
        memory.gpu, own.front());
  }
  return std::make_shared<Device>(driver, is_own ? std::max(wanted, 0) : own.front());
}

void GpuDispatcher::settle_on(std::shared_ptr<const Device> device) {
  if (device_) return;
  settings_ = std::make_shared<GpuSettings>();
  device_ = std::move(device);
}

void GpuDispatcher::start_route(const Signature& first_call, NcclRoute* whole) {
  const Device::Scope scope(*device_);
  collectives_ = std::make_unique<GpuCollectives>(context_, device_, *settings_);
  collectives_->start(first_call, whole);
}

void GpuDispatcher::start(const Signature& signature) {
  if (collectives_) {
    if (context_.host != nullptr) context_.host->run(signature, {});
    return;
  }
  settle_on(device_for(lazy_driver_.load(), {Memory::Kind::managed}));
  start_route(signature);
}

void GpuDispatcher::split(GpuDispatcher* part, const Signature& signature) {
  const Device::Scope scope(*device_);
  if (part == nullptr) return collectives_->nccl()->split_without_part(signature);
  part->device_ = device_;
  part->settings_ = settings_;
  part->start_route(signature, collectives_->nccl());
}

bool GpuDispatcher::admit(const Memory& memory, cuda::Stream stream, bool has_messages) {
  std::shared_ptr<const Device> device = device_for(*lazy_driver_.if_loaded(), memory);
  const Device::Scope scope(*device);
  const bool capturing = is_capturing(device->driver(), stream);
  // CUDA refuses several questions about a stream during its capture, and that spoils the capture.
  if (!capturing && !device->owns(stream)) {
    refuse("the stream does not belong to the primary context of GPU {}", device->ordinal());
  }
  if (capturing && has_messages) {
    refuse(
        "a message cannot be captured into a graph, since tags are matched on the host; "
        "xrun_alltoallv can");
  }
  if (capturing && context_.world.size() > 1 && !collectives_) {
    refuse("the GPU route cannot start while a graph is captured; call xrun_gpu_start before");
  }
  if (capturing && collectives_ && collectives_->route() == XRUN_ROUTE_STAGED) {
    refuse("calls on the staged route cannot be captured into a graph; they need NCCL");
  }
  settle_on(device);
  return capturing;
}

void GpuDispatcher::before_waiting(
    cuda::Stream stream, const std::function<void(const cuda::Driver&, cuda::Context)>& action) {
  const cuda::Driver* driver = lazy_driver_.if_loaded();
  if (driver == nullptr || driver->missing != nullptr) return;
  // Whose default stream is meant: the communicator's GPU's, or else the current context's.
  std::optional<Device::Scope> for_null_stream;
  if (device_) for_null_stream.emplace(*device_);
  // Where this fails, so does the next call, or else the record of an event.
  int capture = cuda::capture_status_none;
  if (driver->get_capture_status(stream, &capture) == cuda::success &&
      capture != cuda::capture_status_none) {
    refuse("a stream cannot be waited for while it is captured");
  }
  cuda::Context stream_context = nullptr;
  const cuda::Result found = driver->get_stream_context(stream, &stream_context);
  if (found != cuda::success && !device_) return;  // CUDA is not in use
  driver->check(found, "use the stream");
  const Device::Scope scope(*driver, stream_context);
  action(*driver, stream_context);
}

std::shared_ptr<const StreamMark> GpuDispatcher::mark(cuda::Stream stream) {
  std::shared_ptr<const StreamMark> made;
  before_waiting(stream, [&](const cuda::Driver& driver, cuda::Context its_context) {
    made = std::make_shared<StreamMark>(driver, its_context, stream);
  });
  return made;
}

void GpuDispatcher::await(const StreamMark& mark, const Signature& call) const {
  context_.await_earlier_work([&] { return mark.has_passed(); }, call);
  context_.first_error.throw_if_happened();  // that also lets a stream move on
}

void GpuDispatcher::wait(cuda::Stream stream) {
  before_waiting(stream, [&](const cuda::Driver& driver, cuda::Context) {
    collectives_ ? collectives_->wait(stream) : await_stream(context_, driver, stream);
  });
}

void GpuDispatcher::finish() {
  if (!collectives_ || device_->driver().is_gone()) return;
  const Device::Scope scope(*device_);
  collectives_->finish();
}

}  // namespace xrun::worker
