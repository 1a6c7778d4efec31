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

  [[nodiscard]] bool active() const { return path_ != MPI_T_PVAR_HANDLE_NULL; }
  /// Such as "fused device=cuda transports=zero-copy". Empty where gpuccl is not active.
  [[nodiscard]] std::string last_path() const;

  /// Kernels that this process has launched.
  [[nodiscard]] unsigned long long launches() const;

  /// Names lack the "coll_gpuccl_". Nothing if there is no such parameter.
  static std::optional<std::string> get(const std::string &name);
  /// Affects communicators that have not been used yet. Throws if there is no such parameter.
  static void set(const std::string &name, const std::string &value);

private:
  MPI_T_pvar_session session_{};
  MPI_T_pvar_handle path_ = MPI_T_PVAR_HANDLE_NULL;
  MPI_T_pvar_handle launches_ = MPI_T_PVAR_HANDLE_NULL;
  int path_capacity_ = 0;
};

} // namespace harness
