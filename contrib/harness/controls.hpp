// gpuccl's parameters and last path, through the MPI tool interface.
#pragma once

#include <mpi.h>
#include <optional>
#include <string>

namespace harness {

/// Make it after MPI_Init, and destroy it before MPI_Finalize.
class Controls {
public:
  Controls();
  Controls(const Controls &) = delete;
  Controls &operator=(const Controls &) = delete;
  ~Controls();

  [[nodiscard]] bool active() const { return path_.handle != MPI_T_PVAR_HANDLE_NULL; }
  /// Such as "fused device=cuda transports=zero-copy". Empty where gpuccl is not active.
  [[nodiscard]] std::string last_path() const { return text_of(path_); }
  /// Such as "machine 0f3a96c1d2e4b587 rings 6 ll128 0 nodes 1".
  [[nodiscard]] std::string last_plan() const { return text_of(plan_); }

  /// One of this process's counters, such as "launches".
  [[nodiscard]] unsigned long long count(const std::string &name) const;

  /// Names lack the "coll_gpuccl_". Nothing if there is no such parameter.
  static std::optional<std::string> get(const std::string &name);
  /// Affects communicators that have not been used yet. Throws if there is no such parameter.
  static void set(const std::string &name, const std::string &value);

private:
  struct Reading {
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    int count = 0;
  };

  Reading find(const char *name) const;
  [[nodiscard]] std::string text_of(const Reading &reading) const;

  MPI_T_pvar_session session_{};
  Reading path_;
  Reading plan_;
};

} // namespace harness
