// A hash that is the same in every process and every release (64-bit FNV-1a).
#pragma once

#include <cstdint>

namespace gpuccl::planner {

class Digest {
public:
  template <class... Numbers> void add(Numbers... numbers) {
    (add_word(static_cast<uint64_t>(numbers)), ...);
  }
  [[nodiscard]] uint64_t value() const { return value_; }

private:
  void add_word(uint64_t word) {
    for (int shift = 0; shift < 64; shift += 8) {
      value_ = (value_ ^ (word >> shift & 0xff)) * 0x100000001b3;
    }
  }

  uint64_t value_ = 0xcbf29ce484222325;
};

} // namespace gpuccl::planner
