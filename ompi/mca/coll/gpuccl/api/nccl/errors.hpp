// NCCL's results and their texts, and how the interface keeps exceptions from C.
#pragma once

#include "api/nccl/interface.h"

#include <stdexcept>
#include <string>

namespace gpuccl::nccl {

struct Error : std::runtime_error {
  Error(ncclResult_t result, const std::string &text) : runtime_error(text), result(result) {}

  ncclResult_t result;
  /// The engine prints its own.
  bool printed = false;
};

/// For a code from the engine, with the text of its last error.
Error error_of(int code);
inline void check(int code) {
  if (code != 0) {
    throw error_of(code);
  }
}
inline void require(bool holds, const char *text, ncclResult_t result = ncclInvalidArgument) {
  if (!holds) {
    throw Error(result, text);
  }
}

void say(const char *topic, const std::string &text);
/// Makes the exception that is being handled the last error. It spoils this thread's group.
ncclResult_t report(const char *function) noexcept;
/// Only the first of those.
ncclResult_t note(const Error &error);
/// Whether the engine has told of another rank's failure.
bool has_met_remote_error();

template <class Body> ncclResult_t guarded(const char *function, Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ncclSuccess;
    } else {
      return body();
    }
  } catch (...) {
    return report(function);
  }
}

} // namespace gpuccl::nccl
