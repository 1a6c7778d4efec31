// Takes the program's calls on streams, and holds what they need in this process. Thread-safe.
#pragma once

#include "stream/submission.hpp"

namespace gpuccl::stream {

class Dispatcher {
public:
  explicit Dispatcher(Process &process) : regions(process), process_(process) {}

  /// These two fill in a request whose stream is set, and throw if its arguments cannot be used.
  void describe(Request &request, Communicator &communicator, const gpuccl_call &call,
                bool is_barrier);
  void describe(Request &request, Communicator &communicator, const gpuccl_p2p &work);
  void submit(std::span<const Request *> requests);
  /// Collective. Makes the connections of its collectives now, on this thread's GPU.
  void connect(Communicator &communicator);

  /// For gpuccl_alloc_mem and gpuccl_register.
  char *show(Communicator &communicator, const Regions::Wanted &wanted);

  /// Its failure, if it has one. Its kernels have then been told to leave.
  const Error *check(Communicator &communicator);
  /// Waits for its calls outside graphs.
  void leave(const gpuccl_communicator &communicator);
  /// The same for all. Graphs that are left then do nothing.
  void close();

  [[nodiscard]] uint64_t launches() const { return launches_; }
  uint64_t rounds_in_place();

  Regions regions;

private:
  /// `buffer` is any of the call's, on the device if it has one there.
  std::shared_ptr<StreamContext> context_for(Communicator &communicator, Stream stream,
                                             const Location &buffer);
  std::shared_ptr<StreamContext> open(Communicator &communicator, Stream stream,
                                      const Location &buffer);
  void drain(StreamContext &context);
  void drop_departed();

  Process &process_;
  std::mutex mutex_;
  std::optional<ResourceTracker> tracker_;
  std::map<const gpuccl_communicator *, std::shared_ptr<StreamContext>> contexts_;
  /// Graphs or kernels still hold them. They are looked at when the program frees a communicator.
  std::vector<std::shared_ptr<StreamContext>> departed_;
  std::optional<Proxy> proxy_;
  std::atomic<uint64_t> submissions_ = 0;
  /// Those of them that were not refused.
  std::atomic<uint64_t> launches_ = 0;
};

} // namespace gpuccl::stream
