#pragma once

#include "core/bridge.h"

#include <stdexcept>

namespace gpuccl {

/// Ends a call with an MPI error. Any other exception counts as a gpuccl_failure.
class Error : public std::runtime_error {
public:
  Error(gpuccl_error kind, const std::string &text) : std::runtime_error(text), kind_(kind) {}
  [[nodiscard]] gpuccl_error kind() const { return kind_; }
  /// As the other ranks get it.
  [[nodiscard]] Error elsewhere() const {
    return {kind_ == gpuccl_mismatch ? kind_ : gpuccl_remote, what()};
  }

private:
  gpuccl_error kind_;
};

} // namespace gpuccl
