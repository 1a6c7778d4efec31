#include "api/nccl/errors.hpp"

#include "api/gpuccl.h"
#include "api/nccl/group.hpp"
#include "device/device.hpp"

#include <atomic>
#include <cstdio>
#include <cstring>
#include <mutex>

namespace gpuccl::nccl {
namespace {

// Plain data, since programs ask from their exit handlers too.
using Text = std::array<char, 1024>;
std::mutex text_mutex;
Text last_text;
std::atomic<bool> met_remote_error = false;

ncclResult_t result_of(int code) {
  switch (code) {
  case MPI_ERR_ARG:
  case MPI_ERR_BUFFER:
  case MPI_ERR_COUNT:
  case MPI_ERR_RANK:
  case MPI_ERR_ROOT: return ncclInvalidArgument;
  case MPI_ERR_NOT_SAME:
  case MPI_ERR_TRUNCATE:
  case MPI_ERR_UNSUPPORTED_OPERATION: return ncclInvalidUsage;
  default: return code == GPUCCL_ERR_REMOTE ? ncclRemoteError : ncclSystemError;
  }
}

} // namespace

Error error_of(int code) {
  Error error(result_of(code), gpuccl_last_error());
  error.printed = true;
  if (error.result == ncclRemoteError) {
    met_remote_error = true;
  }
  return error;
}

bool has_met_remote_error() { return met_remote_error; }

void say(const char *topic, const std::string &text) {
  std::fprintf(stderr, "gpuccl %s: %s.\n", topic, text.c_str());
}

ncclResult_t note(const Error &error) {
  const std::lock_guard lock(text_mutex);
  std::snprintf(last_text.data(), last_text.size(), "%s", error.what());
  return error.result;
}

// NOLINTNEXTLINE(bugprone-exception-escape): with no memory for a text, the program ends
ncclResult_t report(const char *function) noexcept {
  Error error(ncclInternalError, "an unknown exception");
  try {
    throw;
  } catch (const Error &own) {
    error = own;
  } catch (const DeviceError &cause) {
    error = {ncclUnhandledCudaError, cause.what()};
  } catch (const std::exception &cause) {
    error = {ncclSystemError, cause.what()};
  }
  if (!error.printed) {
    error = {error.result, "in " + std::string(function) + ", " + error.what()};
    say("error", error.what());
  }
  group.spoil(error.result);
  return note(error);
}

} // namespace gpuccl::nccl

using namespace gpuccl::nccl;

const char *ncclGetErrorString(ncclResult_t result) {
  switch (result) {
  case ncclSuccess: return "no error";
  case ncclUnhandledCudaError: return "the GPU's runtime has failed (see ncclGetLastError)";
  case ncclSystemError: return "gpuccl has failed on this rank (see ncclGetLastError)";
  case ncclInternalError: return "an internal error in gpuccl";
  case ncclInvalidArgument: return "invalid argument (see ncclGetLastError)";
  case ncclInvalidUsage: return "invalid usage (see ncclGetLastError)";
  case ncclRemoteError: return "another rank or the way to it has failed (see ncclGetLastError)";
  case ncclInProgress: return "still in progress";
  case ncclTimeout: return "timed out";
  default: return "no result of NCCL's";
  }
}

const char *ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local Text text;
  const std::lock_guard lock(text_mutex);
  return (text = last_text).data();
}
