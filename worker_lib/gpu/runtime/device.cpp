#include "worker_lib/gpu/runtime/device.hpp"

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun::worker {

Device::Scope::Scope(const cuda::Driver& driver, cuda::Context context) : driver_(driver) {
  driver_.check(driver_.push_context(context), "use the GPU's context");
}

Device::Scope::~Scope() {
  cuda::Context popped = nullptr;
  driver_.pop_context(&popped);
}

Device::Device(const cuda::Driver& driver, int ordinal) : driver_(driver), ordinal_(ordinal) {
  if (driver.missing != nullptr) {
    fail(Cause::cuda, "the CUDA driver lacks {}; one for CUDA 11.4 or later is needed",
         driver.missing);
  }
  handle_ = handle_of(ordinal);
  driver_.check(driver_.retain_primary_context(&context_, handle_), "open the GPU");
}

Device::~Device() { driver_.release_primary_context(handle_); }

int Device::handle_of(int ordinal) const {
  int handle = 0;
  driver_.check(driver_.get_device(&handle, ordinal), "find the GPU");
  return handle;
}

std::string Device::uuid_of(int handle) const {
  cuda::Uuid bytes{};
  driver_.check(driver_.get_uuid(&bytes, handle), "read a GPU's UUID");
  std::string text = "GPU";
  for (size_t i = 0; i < bytes.size(); ++i) {
    const bool begins_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", begins_group ? "-" : "", bytes[i]);
  }
  return text;
}

std::string Device::bus_id() const {
  char text[32] = {};
  driver_.check(driver_.get_bus_id(text, sizeof text - 1, handle_), "read a GPU's bus id");
  return to_lower(text);
}

xrun_peer_access Device::access_to(const std::string& peer_uuid) const {
  if (peer_uuid == uuid()) return XRUN_PEER_SAME_GPU;
  for (int ordinal = 0, count = driver_.device_count(); ordinal < count; ++ordinal) {
    const int peer = handle_of(ordinal);
    if (uuid_of(peer) != peer_uuid) continue;
    int possible = 0;
    driver_.check(driver_.can_access_peer(&possible, handle_, peer), "ask about peer access");
    return possible != 0 ? XRUN_PEER_ACCESS : XRUN_PEER_NO_ACCESS;
  }
  return XRUN_PEER_HIDDEN;
}

bool Device::owns(cuda::Stream stream) const {
  cuda::Context context = nullptr;
  driver_.check(driver_.get_stream_context(stream, &context), "use the stream");
  return context == context_;
}

bool is_capturing(const cuda::Driver& driver, cuda::Stream stream) {
  int status = cuda::capture_status_none;
  driver.check(driver.get_capture_status(stream, &status), "use the stream");
  return status != cuda::capture_status_none;
}

void Device::copy(void* to, const void* from, size_t bytes, cuda::Stream stream) const {
  if (to != from && bytes > 0)
    driver_.check(driver_.copy(to, from, bytes, stream), "copy a buffer");
}

OwnStream make_stream(const cuda::Driver& driver) {
  cuda::Stream stream = nullptr;
  driver.check(driver.create_stream(&stream, cuda::stream_non_blocking), "make a stream");
  return {stream, driver.destroy_stream};
}

Event::Event(const cuda::Driver& driver) : driver_(&driver), event_(nullptr, driver.destroy_event) {
  cuda::Event event = nullptr;
  driver.check(driver.create_event(&event, cuda::event_without_timing), "make an event");
  event_.reset(event);
}

void Event::record(cuda::Stream stream) {
  driver_->check(driver_->record_event(event_.get(), stream), "record an event");
}

bool Event::has_passed() const {
  const cuda::Result result = driver_->query_event(event_.get());
  // The second is what a thread sees while its process exits.
  if (result == cuda::not_ready || result == cuda::deinitialized) return result != cuda::not_ready;
  driver_->check(result, "finish the stream's work");
  return true;
}

void Event::hold_back(cuda::Stream stream) const {
  driver_->check(driver_->wait_for_event(stream, event_.get(), 0), "order two streams");
}

StreamMark::StreamMark(const cuda::Driver& driver, cuda::Context context, cuda::Stream stream)
    : driver_(driver), context_(context), event_(driver) {
  event_.record(stream);
}

bool StreamMark::has_passed() const {
  const Device::Scope scope(driver_, context_);
  const HarmlessToCaptures harmless(driver_);
  return event_.has_passed();
}

HarmlessToCaptures::HarmlessToCaptures(const cuda::Driver& driver) : driver_(driver) {
  driver_.exchange_capture_mode(&mode_);
}

HarmlessToCaptures::~HarmlessToCaptures() { driver_.exchange_capture_mode(&mode_); }

}  // namespace xrun::worker
