#include "device/cpu/cpu_stream.hpp"

#include "device/device.hpp"

#include <algorithm>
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

WorkStream::WorkStream() {
  const std::lock_guard lock(known().mutex);
  known().streams.insert(this);
}

WorkStream::~WorkStream() {
  wait();
  const std::lock_guard lock(known().mutex);
  known().streams.erase(this);
}

uint64_t WorkStream::next_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

bool WorkStream::exists(Stream handle) {
  const std::lock_guard lock(known().mutex);
  return known().streams.contains(handle);
}

WorkStream &WorkStream::of(Stream handle) {
  static auto *const default_stream = new WorkStream;
  if (handle != nullptr && !exists(handle)) {
    throw DeviceError("this process works on the CPU back end, and that is not one of its streams");
  }
  return handle != nullptr ? *static_cast<WorkStream *>(handle) : *default_stream;
}

void WorkStream::add(Work work) {
  if (const std::shared_ptr<Capture> under_way = capture()) {
    return under_way->work.push_back(std::move(work));
  }
  const std::lock_guard lock(mutex_);
  queue_.emplace_back(Clock::now(), std::move(work));
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const std::stop_token &stop) { run(stop); });
  }
  changed_.notify_all();
}

void WorkStream::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return queue_.empty(); });
}

void WorkStream::wait_for_all() {
  for (const Clock::time_point now = Clock::now();; std::this_thread::yield()) {
    const std::lock_guard lock(known().mutex);
    if (std::ranges::all_of(known().streams, [&](Stream stream) {
          return static_cast<WorkStream *>(stream)->reached(now);
        })) {
      return;
    }
  }
}

bool WorkStream::reached(Clock::time_point moment) {
  const std::lock_guard lock(mutex_);
  return queue_.empty() || queue_.front().first > moment;
}

void WorkStream::run(const std::stop_token &stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    Work work = std::move(queue_.front().second);
    lock.unlock();
    std::exchange(work, nullptr)();
    lock.lock();
    queue_.pop_front();
    if (queue_.empty()) {
      changed_.notify_all();
    }
  }
}

} // namespace gpuccl::cpu
