#include "core/signature.hpp"

#include "plan/schedule/buffers.hpp"

namespace gpuccl {

std::string describe(const Signature &signature) {
  const uint64_t bytes = signature.block_bytes;
  return std::string(planner::name_of(static_cast<gpuccl_kind>(signature.kind))) +
         (bytes > 0 ? " of " + std::to_string(bytes) + " bytes" : "");
}

Error disagreement(int rank, const Signature &signature, int other_rank, const Signature &other) {
  const std::string difference =
      describe(signature) != describe(other)       ? " in " + describe(other)
      : signature.reduction() != other.reduction() ? " has another datatype or operation"
      : !planner::has_root(static_cast<gpuccl_kind>(signature.kind)) ? " differs in MPI_IN_PLACE"
                                                                     : " has another root";
  return {gpuccl_mismatch, "rank " + std::to_string(rank) + " is in " + describe(signature) +
                               ", but rank " + std::to_string(other_rank) + difference};
}

Error misfit(const Signature &signature, int source, size_t sent, int target, size_t expected) {
  return {gpuccl_mismatch, "in " + describe(signature) + ", rank " + std::to_string(source) +
                               " sends " + std::to_string(sent) + " bytes where rank " +
                               std::to_string(target) + " expects " + std::to_string(expected)};
}

} // namespace gpuccl
