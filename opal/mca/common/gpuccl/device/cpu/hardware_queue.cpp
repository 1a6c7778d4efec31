#include "device/cpu/hardware_queue.hpp"

#include "kernels/hardware_queue.hpp"

#include <algorithm>
#include <cstdlib>
#include <shared_mutex>
#include <utility>
#include <vector>

namespace gpuccl::cpu {
namespace {

struct Queues {
  const char *const wanted = std::getenv("GPU_MAX_HW_QUEUES");
  const size_t most = wanted != nullptr ? std::max(std::atoi(wanted), 1) : SIZE_MAX;
  /// Guards `all`, and is shared by those who add work.
  std::shared_mutex mutex;
  std::vector<std::weak_ptr<HardwareQueue>> all;
};

Queues &hardware_queues() {
  static auto *const instance = new Queues;
  return *instance;
}

} // namespace

std::shared_ptr<HardwareQueue> HardwareQueue::deal() {
  Queues &known = hardware_queues();
  const std::lock_guard lock(known.mutex);
  std::erase_if(known.all, [](const auto &queue) { return queue.expired(); });
  std::shared_ptr<HardwareQueue> queue;
  if (known.all.size() >= known.most) {
    queue = std::ranges::min(known.all, {}, &std::weak_ptr<HardwareQueue>::use_count).lock();
  }
  if (queue == nullptr) {
    known.all.push_back(queue = std::make_shared<HardwareQueue>());
  }
  return queue;
}

bool HardwareQueue::are_few() { return hardware_queues().wanted != nullptr; }

void HardwareQueue::when_all_are_idle(const Work &work) {
  const std::lock_guard lock(hardware_queues().mutex);
  for (const std::weak_ptr<HardwareQueue> &known : hardware_queues().all) {
    if (const std::shared_ptr<HardwareQueue> queue = known.lock()) {
      queue->wait(nullptr);
    }
  }
  work();
}

void HardwareQueue::add(const void *stream, Work work) {
  const std::shared_lock no_free(hardware_queues().mutex);
  const std::lock_guard lock(mutex_);
  entries_.push_back({stream, Clock::now(), std::move(work)});
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const std::stop_token &stop) { run(stop); });
  }
  changed_.notify_all();
}

bool HardwareQueue::has_run(const void *stream, Clock::time_point moment) const {
  const auto next = std::ranges::find_if(
      entries_, [&](const Entry &entry) { return stream == nullptr || entry.stream == stream; });
  return next == entries_.end() || next->added > moment;
}

bool HardwareQueue::reached(const void *stream, Clock::time_point moment) {
  const std::lock_guard lock(mutex_);
  return has_run(stream, moment);
}

void HardwareQueue::wait(const void *stream) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&, now = Clock::now()] { return has_run(stream, now); });
}

void HardwareQueue::run(const std::stop_token &stop) {
  hardware_queue_of_thread = reinterpret_cast<uint64_t>(this);
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !entries_.empty(); })) {
    Work work = std::move(entries_.front().work);
    lock.unlock();
    std::exchange(work, nullptr)();
    lock.lock();
    const void *const stream = entries_.front().stream;
    entries_.pop_front();
    if (entries_.empty() || entries_.front().stream != stream) {
      changed_.notify_all();
    }
  }
}

} // namespace gpuccl::cpu
