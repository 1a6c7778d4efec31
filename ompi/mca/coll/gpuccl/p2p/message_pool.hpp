// Keeps the memory of messages for the next ones. A program's window of them is wider than malloc's
// own cache, beyond which that takes as long as a short message does.
#pragma once

#include "p2p/receive.hpp"
#include "p2p/send.hpp"

namespace gpuccl::p2p {

class MessagePool {
public:
  explicit MessagePool(bool threads) : threads_(threads) { spare_.reserve(most_spare); }

  template <class Kind, class... Arguments> Kind *make(Arguments &&...arguments) {
    std::unique_ptr<Room> room = take();
    Kind *const made = new (room->bytes.data()) Kind(std::forward<Arguments>(arguments)...);
    static_cast<void>(room.release());
    return made;
  }

  void discard(Message &message) {
    std::unique_ptr<Room> room(static_cast<Room *>(dynamic_cast<void *>(&message)));
    message.~Message();
    if (const Lock held = lock(); spare_.size() < most_spare) {
      spare_.push_back(std::move(room));
    }
  }

private:
  using Lock = std::unique_lock<std::mutex>;
  struct Room {
    alignas(Send) alignas(
        Receive) std::array<std::byte, std::max(sizeof(Send), sizeof(Receive))> bytes;
  };
  static constexpr size_t most_spare = 1024;

  [[nodiscard]] Lock lock() { return threads_ ? Lock(mutex_) : Lock(); }
  std::unique_ptr<Room> take() {
    const Lock held = lock();
    if (spare_.empty()) {
      return std::make_unique_for_overwrite<Room>();
    }
    std::unique_ptr<Room> room = std::move(spare_.back());
    spare_.pop_back();
    return room;
  }

  const bool threads_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Room>> spare_;
};

} // namespace gpuccl::p2p
