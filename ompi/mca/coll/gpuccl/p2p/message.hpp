// What a send and a receive have in common. All but notice() is under the Messenger's lock.
#pragma once

#include "core/layout.hpp"
#include "exec/block_packer.hpp"
#include "p2p/links.hpp"

#include <list>

namespace gpuccl::p2p {

class Messenger;

class Message : public gpuccl_p2p_message {
public:
  enum class Step : uint8_t { poll_again, awaits_pml, done };

  Message(Messenger &messenger, const gpuccl_posting &posting, const Block &block,
          const BufferLocation &location);
  Message(const Message &) = delete;
  Message &operator=(const Message &) = delete;
  virtual ~Message() = default;

  void start();
  Step advance();
  /// Its device buffer waits for the default stream to get there.
  void follow(StreamPosition position) { position_ = std::move(position); }
  /// Unless that is zero, it fails where it would next touch its buffer. The PML may have it by
  /// now.
  void spoil(int error) { stream_error_ = error; }
  /// Gives back all that it holds. With an error, the peer fails too.
  void finish(int error);
  virtual void cancel() {}
  /// Whether its call must not return yet. Needs no lock.
  [[nodiscard]] virtual bool holds_caller() const { return false; }

  /// The PML's request is completing with that length. True for the first thread to say so.
  bool notice(size_t bytes);
  /// The same, if it is complete.
  bool look_for_completion();
  /// Its copies have that ticket.
  virtual void launched(uint64_t ticket);

  [[nodiscard]] size_t bytes() const { return placed_.block.bytes(); }
  [[nodiscard]] bool on_device() const { return location_.on_device(); }
  [[nodiscard]] const Location &location() const { return location_; }
  [[nodiscard]] void *communicator() const { return posting_.comm; }
  [[nodiscard]] Gpu *gpu() const { return gpu_; }
  [[nodiscard]] bool sends() const { return posting_.mode != gpuccl_any_receive; }

  gpuccl_outcome outcome{};
  /// Among those that await the PML.
  std::optional<std::list<Message *>::iterator> waiting;

protected:
  virtual void begin() = 0;
  /// Nothing if the next stage should follow at once.
  virtual std::optional<Step> step() = 0;
  virtual void let_go() {}
  virtual void arrived(size_t /*bytes*/) {}

  /// The next step() comes once the PML has completed it, with `pml_outcome_`.
  std::optional<Step> post(const gpuccl_posting &posting);
  [[nodiscard]] bool awaits_pml() const { return pml_request_ != nullptr && !noticed_; }
  /// The same envelope, for those bytes.
  [[nodiscard]] gpuccl_posting with_bytes(void *data, size_t bytes) const;
  [[nodiscard]] int tag_of(const Offer &offer) const;
  void leave_offer();

  bool stream_passed();
  void take_staging(size_t bytes, bool wants_pinned);
  /// Between the first bytes of the buffer and the staging memory.
  void move(BlockPacker::Way way, size_t bytes);
  void copy_on_device(const Spot &from, const Spot &to, size_t bytes);
  bool copied();

  Messenger &messenger_;
  const gpuccl_posting posting_;
  const BufferLocation location_;
  PlacedBlock placed_;
  /// Null unless its kernels can work on the buffer.
  Gpu *gpu_ = nullptr;
  PackedBytes staging_{};
  Offer *offer_ = nullptr;
  void *pml_request_ = nullptr;
  gpuccl_outcome pml_outcome_{};
  /// For the report.
  Transport transport_ = staged;

private:
  void place_on_gpu();
  void join_launch();

  std::shared_ptr<const TypeLayout> layout_;
  Strides strides_{};
  std::shared_ptr<const PoolBlock> table_;
  /// A device buffer has one by the end of the call that starts it.
  std::optional<StreamPosition> position_;
  int stream_error_ = 0;
  Report::Clock::time_point started_;
  std::shared_ptr<const void> staging_memory_;
  std::atomic<bool> noticed_ = false;
  bool unlaunched_ = false;
  std::optional<uint64_t> ticket_;
};

} // namespace gpuccl::p2p
