// Serves MPI's own sends and receives on device buffers. Open MPI still matches every message.
// Thread-safe.
#pragma once

#include "p2p/message_pool.hpp"
#include "p2p/unexpected.hpp"

#include <map>

namespace gpuccl::p2p {

/// A probe would read such a message, and so end its send too soon. It goes as an offer instead.
inline bool looks_like_token(const gpuccl_posting &posting, size_t bytes) {
  return posting.mode == gpuccl_synchronous_send && bytes == sizeof(Token);
}

class Messenger {
public:
  /// `wanted` is as coll_gpuccl_p2p.
  Messenger(Process &process, const gpuccl_pml &pml, std::unique_ptr<SharedSegment> mailbox,
            const Settings &settings, std::optional<bool> wanted);

  [[nodiscard]] bool serves(Backend backend) const { return (served_ & bit_of(backend)) != 0; }
  /// That of no memory unless it serves the buffer.
  BufferLocation locate(const Block &block);
  gpuccl_p2p_route route(const gpuccl_posting &posting, gpuccl_form form);
  /// Whether a token may match that receive or probe. If not, the route says whether that may
  /// change.
  bool may_meet_token(const gpuccl_posting &wanted, gpuccl_form form, gpuccl_p2p_route &route);
  void end_unwatched() { count_unwatched(-1); }

  void start(std::span<gpuccl_p2p_message *const> messages, bool blocks);
  /// Returns how many it has completed.
  size_t advance();
  void notice(Message &message, size_t bytes);
  void cancel(Message &message);
  void discard(Message &message) { messages_.discard(message); }
  gpuccl_probed probe(const gpuccl_posting &wanted, bool takes);

  // The rest is for its messages.

  /// Null, with a warning, unless the process's GPU holds that memory and has its kernels.
  Gpu *find_gpu(const Location &location);
  /// That GPU's. All messages share it, and so their launches.
  BlockPacker &packer() { return *packer_; }
  void join_launch(Message &message) { unlaunched_.push_back(&message); }
  /// Whether a message that is to be copied is the only one that is polled.
  [[nodiscard]] bool is_alone() const {
    return polled_.size() <= (is_starting() ? 0 : 1) && unlaunched_.empty();
  }
  /// True once in each pass.
  bool take_question() { return std::exchange(may_ask_, false); }
  [[nodiscard]] bool has_queue(const gpuccl_posting &send) const {
    return queues_.contains({send.comm, send.peer});
  }
  Send::Queue &queue_for(const gpuccl_posting &send) { return queues_[{send.comm, send.peer}]; }
  void drop_queue_if_empty(const gpuccl_posting &send);
  [[nodiscard]] bool is_starting() const { return activity_ == Activity::starting; }
  /// The same throughout one pass.
  std::chrono::steady_clock::time_point now();

  Process &process;
  const gpuccl_pml pml;
  const ZeroCopy zero_copy;
  Links links;
  UnexpectedQueue unexpected{process.host, pml, links};
  /// Most is for receives that turn out not to need it, and is never touched.
  Pool pageable{{}, MemoryKind::pinned, size_t{1} << 30};
  std::atomic<size_t> queued_sends = 0;
  /// Persistent sends that the PML has, and that would overtake a queue.
  std::atomic<bool> has_unwatched_sends = false;
  /// Of the passages of messages that no receive had claimed.
  size_t unclaimed_bytes = 0;

private:
  enum class Activity : uint8_t { none, starting, advancing };
  using Lock = std::unique_lock<std::recursive_mutex>;

  bool look_for_runtime();
  gpuccl_p2p_route route_by_buffer(const gpuccl_posting &posting, gpuccl_form form);
  /// False if that says to watch it.
  bool begin_unwatched(const std::atomic<bool> &watches);
  /// An atomic step would be most of what a host message pays.
  void count_unwatched(int step) {
    if (process.host.threads) {
      unwatched_ += step;
    } else {
      unwatched_.store(unwatched_.load(std::memory_order_relaxed) + step,
                       std::memory_order_relaxed);
    }
  }
  [[nodiscard]] Lock lock() { return process.host.threads ? Lock(mutex_) : Lock(); }
  void take_noticed();
  void mark_stream(Message &message, std::optional<StreamPosition> &shared, bool asks);
  /// True if it is to be polled again.
  template <class Step> bool attempt(Message &message, Step step);
  void launch();
  void finish(Message &message, int error);
  size_t complete_finished(Lock &held);

  /// As bits.
  const unsigned served_;
  MessagePool messages_{process.host.threads};
  /// The program has a GPU runtime, so any receive may come to meet a token.
  std::atomic<bool> watching_ = false;
  /// It has had a message on a device. Until then, a receive that blocks will hardly meet one.
  std::atomic<bool> uses_device_ = false;
  /// Receives that the PML got before then, and still has. No token may come until they are gone.
  std::atomic<size_t> unwatched_ = 0;

  /// The PML may run progress, and with it other components that send.
  std::recursive_mutex mutex_;
  Activity activity_ = Activity::none;
  std::atomic<bool> busy_ = false;
  std::atomic<unsigned> polls_ = 0;
  std::vector<Message *> polled_;
  std::vector<Message *> unlaunched_;
  std::vector<Message *> finished_;
  /// Kept only where another thread may miss a callback.
  std::list<Message *> waiting_;
  std::map<std::pair<void *, int>, Send::Queue> queues_;
  std::optional<BlockPacker> packer_;
  uint16_t generation_ = 0;
  /// These two are for one pass.
  bool may_ask_ = false;
  std::optional<std::chrono::steady_clock::time_point> now_;

  /// The PML's callbacks hold its locks, so they take only this one.
  std::mutex noticed_mutex_;
  std::vector<Message *> noticed_;
};

} // namespace gpuccl::p2p
