#pragma once

#include "core/bridge.h"

#include <stdexcept>
#include <string>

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

/// A text as the program gets it. The handle is a communicator's, or null.
inline std::string with_communicator(const gpuccl_host &host, void *handle, std::string text) {
  return handle != nullptr ? text.append(". The communicator is ").append(host.name_of(handle))
                           : text;
}

inline void say(const gpuccl_host &host, const char *topic, const gpuccl_communicator &communicator,
                const Error &error) {
  void *const handle = (communicator.whole != nullptr ? *communicator.whole : communicator).handle;
  host.say(topic, with_communicator(host, handle, error.what()).c_str());
}

} // namespace gpuccl
