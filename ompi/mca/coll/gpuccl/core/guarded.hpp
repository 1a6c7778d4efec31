// Keeps exceptions from C.
#pragma once

#include "core/error.hpp"
#include "core/report.hpp"

namespace gpuccl {

/// Says it, and returns its code. Before there is a Process, there is no report to keep it. The
/// handle is a communicator's, or null.
inline int report_error(const gpuccl_host &host, Report *report, void *handle, gpuccl_error kind,
                        const char *cause) {
  const std::string text = with_communicator(host, handle, cause);
  host.say("error", text.c_str());
  if (report != nullptr) {
    report->note_error(text);
  }
  return host.error_code(kind);
}

/// Turns an exception into a message and an error code.
template <class Body>
int guarded(const gpuccl_host &host, Report *report, void *handle, Body body) noexcept {
  try {
    return body();
  } catch (const Error &error) {
    return report_error(host, report, handle, error.kind(), error.what());
  } catch (const std::bad_alloc &) {
    return report_error(host, report, handle, gpuccl_no_memory, "out of host memory");
  } catch (const std::exception &error) {
    return report_error(host, report, handle, gpuccl_failure, error.what());
  }
}

} // namespace gpuccl
