#pragma once

#include <cfenv>

namespace gpuccl::cpu {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing, whatever the
/// program has set.
class GpuArithmetic {
public:
  GpuArithmetic() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  GpuArithmetic(const GpuArithmetic &) = delete;
  GpuArithmetic &operator=(const GpuArithmetic &) = delete;
  ~GpuArithmetic() { std::fesetenv(&before_); }

private:
  std::fenv_t before_{};
};

} // namespace gpuccl::cpu
