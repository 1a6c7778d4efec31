// Where the ranks of one communicator on one node meet. They vote in lockstep: each posts a ballot,
// and reads the others' once all have posted. Nothing here waits.
#pragma once

#include "device/shared_segment.hpp"
#include "kernels/protocols/signal.hpp"

#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>

namespace gpuccl {

class ControlSegment {
public:
  /// Bytes that may travel with a ballot.
  static constexpr size_t attachment_capacity = 65536 + 4096;
  /// As many as come in the ballot's pair of cache lines, and touch no further page.
  static constexpr size_t short_attachment_capacity = 72;

  /// How far a rank has come. All only ever grow.
  enum class Counter : uint8_t {
    /// Offers for which its default stream has drained.
    ordered,
    /// Rounds of the pipeline that it has filled, and served.
    ready,
    served,
  };

  /// Creates the control segment, as rank 0.
  explicit ControlSegment(int ranks);
  ControlSegment(int ranks, int rank, const SegmentAddress &address);

  [[nodiscard]] SharedSegment &segment() { return segment_; }
  [[nodiscard]] uint64_t votes() const { return vote_; }

  /// Where this rank writes what goes with its next ballot.
  [[nodiscard]] char *next_attachment(bool is_long) const {
    return attachment_at(rank_, vote_ + 1, is_long);
  }
  /// Allowed once everyone has posted in the vote before, whose ballots it makes unreadable.
  template <class Ballot> void post(const Ballot &ballot) {
    static_assert(sizeof ballot <= ballot_capacity && std::is_trivially_copyable_v<Ballot>);
    Slot &slot = slot_of(rank_, ++vote_);
    std::memcpy(slot.ballot.data(), &ballot, sizeof ballot);
    slot.vote.store(vote_, std::memory_order_release);
  }
  [[nodiscard]] bool everyone_posted() const {
    // No early exit, so that the cache misses overlap.
    bool all = true;
    for (int rank = 0; rank < ranks_; ++rank) {
      all &= has_posted(rank);
    }
    return all;
  }
  [[nodiscard]] bool has_posted(int rank) const {
    return slot_of(rank, vote_).vote.load(std::memory_order_acquire) == vote_;
  }
  template <class Ballot> [[nodiscard]] Ballot ballot(int rank) const {
    Ballot ballot;
    std::memcpy(&ballot, slot_of(rank, vote_).ballot.data(), sizeof ballot);
    return ballot;
  }
  [[nodiscard]] char *attachment(int rank, bool is_long) const {
    return attachment_at(rank, vote_, is_long);
  }

  /// Says that this rank's part of that round is done once its kernel `ticket` is.
  void promise(Counter counter, uint64_t round, uint64_t ticket) {
    Promises &mine = promises_of(rank_, counter);
    mine.tickets[round % mine.tickets.size()].store(ticket, std::memory_order_relaxed);
    mine.rounds.store(round + 1, std::memory_order_release);
  }
  /// That round's ticket or a later one, once the rank has promised it.
  [[nodiscard]] std::optional<uint64_t> promised(Counter counter, int rank, uint64_t round) const {
    const Promises &theirs = promises_of(rank, counter);
    if (theirs.rounds.load(std::memory_order_acquire) <= round) {
      return {};
    }
    return theirs.tickets[round % theirs.tickets.size()].load(std::memory_order_relaxed);
  }

  /// Tells all ranks, for good, that this one cannot go on. The first reason stays.
  void fail(int code, std::string_view reason);
  [[nodiscard]] bool failed() const { return header().state.load() == Header::failed; }
  [[nodiscard]] int failure_code() const { return header().code; }
  [[nodiscard]] std::string failure() const { return header().reason.data(); }

private:
  static constexpr size_t ballot_capacity = 48;
  /// Processors fetch cache lines in pairs.
  static constexpr size_t line_pair = 128;

  struct alignas(line_pair) Header {
    enum State : uint32_t { sound, failing, failed };
    std::atomic<State> state;
    int code;
    std::array<char, 376> reason;
  };
  struct alignas(line_pair) Slot {
    std::atomic<uint64_t> vote;
    std::array<char, ballot_capacity> ballot;
    std::array<char, short_attachment_capacity> attachment;
  };
  struct Promises {
    std::atomic<uint64_t> rounds;
    std::array<std::atomic<uint64_t>, 2> tickets;
  };
  struct Seat {
    std::array<Slot, 2> slots;
    alignas(line_pair) std::array<Promises, 3> counters;
  };

  static size_t attachments_offset(int ranks) { return sizeof(Header) + ranks * sizeof(Seat); }

  [[nodiscard]] Header &header() const { return *reinterpret_cast<Header *>(segment_.data()); }
  [[nodiscard]] Seat &seat(int rank) const {
    return reinterpret_cast<Seat *>(segment_.data() + sizeof(Header))[rank];
  }
  [[nodiscard]] Slot &slot_of(int rank, uint64_t vote) const { return seat(rank).slots[vote % 2]; }
  [[nodiscard]] Promises &promises_of(int rank, Counter counter) const {
    return seat(rank).counters[static_cast<size_t>(counter)];
  }
  [[nodiscard]] char *attachment_at(size_t rank, uint64_t vote, bool is_long) const {
    if (!is_long) {
      return slot_of(static_cast<int>(rank), vote).attachment.data();
    }
    return segment_.data() + attachments_offset(ranks_) +
           (2 * rank + vote % 2) * attachment_capacity;
  }

  SharedSegment segment_;
  int ranks_;
  int rank_;
  uint64_t vote_ = first_generation;
};

} // namespace gpuccl
