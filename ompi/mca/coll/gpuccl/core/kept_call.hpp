#pragma once

#include "core/outline.hpp"

#include <vector>

namespace gpuccl {

/// A call that outlives its MPI function. The program may then free its datatypes and operation,
/// and language bindings free its arrays.
class KeptCall {
public:
  KeptCall(const gpuccl_host &host, gpuccl_communicator &communicator, const gpuccl_call &call);
  KeptCall(const KeptCall &) = delete;
  KeptCall &operator=(const KeptCall &) = delete;
  ~KeptCall();

  [[nodiscard]] const gpuccl_call &call() const { return call_; }

private:
  struct Arrays {
    std::vector<ptrdiff_t> counts;
    std::vector<ptrdiff_t> displacements;
    std::vector<void *> types;
  };

  void keep(gpuccl_arguments &arguments, Arrays &arrays, int blocks);

  const gpuccl_host &host_;
  gpuccl_call call_;
  Arrays send_;
  Arrays recv_;
  std::vector<void *> retained_;
};

} // namespace gpuccl
