// Which blocking calls of a cluster have lately had host buffers only. The stock component is
// quicker at those, and a vote on each would cost more than it saves. So the ranks vote now and
// then, and until the next time such calls go there unasked. Any device buffer in one is staged.
#pragma once

#include "engine/signature.hpp"

#include <array>

namespace gpuccl {

class Habits {
public:
  /// The low bits of a vote are left to others.
  static constexpr int first_bit = 8;

  enum class Advice : uint8_t { none, vote, stock };

  /// Counts a blocking call. The advice is the same on all ranks. A `regular` vote is due anyway.
  Advice note(const Signature &signature, size_t bytes, bool on_device, bool regular);

  /// A bit for each sort of call that this rank does not want the stock component to have.
  [[nodiscard]] uint64_t ballot() const;
  /// With the OR of all ballots.
  void settle(uint64_t votes);

private:
  /// Each collective, when tiny and when not.
  static constexpr int sorts = 2 * gpuccl_kinds;
  static_assert(first_bit + sorts <= 64);

  uint64_t for_stock_ = 0;
  /// Those that have called a vote since the last regular one.
  uint64_t weighed_ = 0;
  /// These two are since the last vote.
  uint64_t on_device_ = 0;
  std::array<uint16_t, sorts> calls_{};
};

} // namespace gpuccl
