#pragma once

#include <xrun/xrun.h>

#include <memory>
#include <string>

#include "worker_lib/gpu/runtime/cuda_driver.hpp"

namespace xrun::worker {

// One GPU and its primary context, which is the one that the CUDA runtime and NCCL use.
class Device {
 public:
  // While it lives, the device's context is this thread's. Then the caller's is again.
  class Scope {
   public:
    explicit Scope(const Device& device) : Scope(device.driver_, device.context_) {}
    Scope(const cuda::Driver& driver, cuda::Context context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const cuda::Driver& driver_;
  };

  Device(const cuda::Driver& driver, int ordinal);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const cuda::Driver& driver() const { return driver_; }
  cuda::Context context() const { return context_; }
  int ordinal() const { return ordinal_; }
  std::string uuid() const { return uuid_of(handle_); }
  std::string bus_id() const;
  xrun_peer_access access_to(const std::string& peer_uuid) const;

  // These need a Scope. The first is not for a stream that is being captured.
  bool owns(cuda::Stream stream) const;
  void copy(void* to, const void* from, size_t bytes, cuda::Stream stream) const;

 private:
  int handle_of(int ordinal) const;
  std::string uuid_of(int handle) const;

  cuda::Driver driver_;
  int ordinal_;
  int handle_ = 0;
  cuda::Context context_ = nullptr;
};

bool is_capturing(const cuda::Driver& driver, cuda::Stream stream);

// It does not wait for the default stream.
using OwnStream = std::unique_ptr<void, cuda::Result (*)(cuda::Stream)>;
OwnStream make_stream(const cuda::Driver& driver);

// A point in a stream. It is made and used within a Device::Scope.
class Event {
 public:
  explicit Event(const cuda::Driver& driver);

  void record(cuda::Stream stream);
  // Also true if it was never recorded.
  bool has_passed() const;
  void hold_back(cuda::Stream stream) const;

 private:
  const cuda::Driver* driver_;
  std::unique_ptr<cuda::OpaqueEvent, cuda::Result (*)(cuda::Event)> event_;
};

// The end of the work that a stream has so far. Any thread may ask about it, with no Scope.
class StreamMark {
 public:
  // Within a Scope of `context`, which is the stream's.
  StreamMark(const cuda::Driver& driver, cuda::Context context, cuda::Stream stream);

  bool has_passed() const;
  const Event& event() const { return event_; }

 private:
  const cuda::Driver& driver_;
  cuda::Context context_;
  Event event_;
};

// While it lives, this thread's queries do not spoil a graph that is being captured.
class HarmlessToCaptures {
 public:
  explicit HarmlessToCaptures(const cuda::Driver& driver);
  HarmlessToCaptures(const HarmlessToCaptures&) = delete;
  HarmlessToCaptures& operator=(const HarmlessToCaptures&) = delete;
  ~HarmlessToCaptures();

 private:
  const cuda::Driver& driver_;
  int mode_ = cuda::capture_mode_relaxed;
};

}  // namespace xrun::worker
