#include "device/cpu/cpu_stream.hpp"

#include "device/device.hpp"

#include <set>
#include <utility>

namespace gpuccl::cpu {
namespace {

struct Register {
  std::mutex mutex;
  std::set<Stream> streams;
};

Register &known() {
  static auto *const instance = new Register;
  return *instance;
}

} // namespace

// The default stream is dealt the first queue.
WorkStream::WorkStream() : WorkStream((of(nullptr), HardwareQueue::deal())) {}

WorkStream::WorkStream(std::shared_ptr<HardwareQueue> queue) : queue_(std::move(queue)) {
  const std::lock_guard lock(known().mutex);
  known().streams.insert(this);
}

WorkStream::~WorkStream() {
  wait();
  const std::lock_guard lock(known().mutex);
  known().streams.erase(this);
}

bool WorkStream::exists(Stream handle) {
  const std::lock_guard lock(known().mutex);
  return known().streams.contains(handle);
}

WorkStream &WorkStream::of(Stream handle) {
  static auto *const default_stream = new WorkStream(HardwareQueue::deal());
  if (handle != nullptr && !exists(handle)) {
    throw DeviceError("this process works on the CPU back end, and that is not one of its streams");
  }
  return handle != nullptr ? *static_cast<WorkStream *>(handle) : *default_stream;
}

void WorkStream::add(Work work) {
  if (const std::shared_ptr<Capture> under_way = capture()) {
    return under_way->work.push_back(std::move(work));
  }
  queue_->add(this, std::move(work));
}

void WorkStream::wait() {
  spoil_capture("a wait for its stream");
  queue_->wait(this);
}

void WorkStream::wait_for_all() {
  std::unique_lock lock(known().mutex);
  for (Stream stream : known().streams) {
    static_cast<WorkStream *>(stream)->spoil_capture("a wait for the whole device");
  }
  lock.unlock();
  HardwareQueue::when_all_are_idle([] {});
}

std::shared_ptr<Capture> WorkStream::capture() const {
  const std::lock_guard lock(mutex_);
  return capture_ != nullptr && !capture_->ended ? capture_ : nullptr;
}

void WorkStream::join(std::shared_ptr<Capture> capture) {
  const std::lock_guard lock(mutex_);
  capture_ = std::move(capture);
}

void WorkStream::spoil_capture(const char *call) const {
  if (const std::shared_ptr<Capture> under_way = capture()) {
    under_way->spoiled_by = call;
  }
}

} // namespace gpuccl::cpu
