// Something that the proxy's thread does for a communicator's kernels. It never calls the GPU's
// runtime, which could wait for those kernels.
#pragma once

#include "stream/resource_tracker.hpp"
#include "stream/status_page.hpp"

namespace gpuccl::stream {

class ProxyTask {
public:
  explicit ProxyTask(StatusPage &status_page) : status_page(status_page) {}
  ProxyTask(const ProxyTask &) = delete;
  ProxyTask &operator=(const ProxyTask &) = delete;
  virtual ~ProxyTask() = default;

  /// These three are for the thread. The first returns whether anything is moving.
  virtual bool advance() = 0;
  /// Once the communicator has failed. Nothing else follows it.
  virtual void abandon(const Error &failure) = 0;
  virtual std::vector<int> awaited() { return {}; }

  /// For a launch with one more piece of work for it. A graph may be replayed at any time.
  void expect(bool in_graph, Holdings &holdings) {
    in_graph ? holdings.push_back(graphs_) : static_cast<void>(++expected_);
  }
  [[nodiscard]] bool is_expected() const { return expected_ > 0 || graphs_.use_count() > 1; }

  StatusPage &status_page;

protected:
  /// The work may have been a replay's, so the count is only a hint of when to look.
  void note_done() { expected_ -= expected_ > 0 ? 1 : 0; }

private:
  std::atomic<size_t> expected_ = 0;
  const std::shared_ptr<void> graphs_ = std::make_shared<char>();
};

/// Names operations, so that a kernel can ask for one. Their launches keep them. Thread-safe.
template <class Operation> class Registry {
public:
  /// Never zero.
  uint32_t add(const std::shared_ptr<Operation> &operation) {
    const std::lock_guard lock(mutex_);
    if (by_name_.size() >= 2 * last_live_) {
      std::erase_if(by_name_, [](const auto &entry) { return entry.second.expired(); });
      last_live_ = std::max<size_t>(by_name_.size(), 8);
    }
    do {
      last_name_ = last_name_ % INT32_MAX + 1;
    } while (!by_name_.try_emplace(last_name_, operation).second);
    return last_name_;
  }

  std::shared_ptr<Operation> find(uint32_t name) {
    const std::lock_guard lock(mutex_);
    return std::shared_ptr<Operation>(by_name_.at(name));
  }

private:
  std::mutex mutex_;
  std::unordered_map<uint32_t, std::weak_ptr<Operation>> by_name_;
  uint32_t last_name_ = 0;
  size_t last_live_ = 0;
};

} // namespace gpuccl::stream
