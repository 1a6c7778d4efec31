// A buffer of blocks between canaries, with its MPI arguments and a host image of its bytes.
#pragma once

#include "contrib/harness/reference.hpp"

namespace harness {

class LaidOut {
public:
  /// With no blocks, `base` is an address that nothing may touch.
  LaidOut(const Spec &spec, const Side &side, const std::vector<Content> &blocks);
  LaidOut(const LaidOut &) = delete;
  LaidOut &operator=(const LaidOut &) = delete;
  ~LaidOut();

  /// These two change the image only.
  void clear();
  void write(const Spec &spec, size_t block, const Content &content);
  /// Lets the bytes of that block hold anything from element `first` on.
  void ignore_from(size_t first) { ignored_from_ = first; }

  void upload() const;
  /// Says how the memory differs from the image, if it does. Narrow floats may be off by `slack`.
  [[nodiscard]] std::string compare(double slack = 0) const;
  [[nodiscard]] const Region &region() const { return region_; }
  /// Frees the derived datatype, as a program may once a call has started.
  void free_type();

  char *base = nullptr;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  int count = 0;
  std::vector<int> counts;
  std::vector<int> displacements;
  std::vector<MPI_Aint> wide_displacements;
  std::vector<MPI_Datatype> types;

private:
  void make_type(Layout layout);

  const Element &element_;
  /// Where each element of the datatype is, and its extent, in elements.
  std::vector<size_t> positions_{0};
  size_t stride_ = 1;
  size_t start_ = 0;
  std::vector<size_t> block_starts_;
  size_t ignored_from_ = SIZE_MAX;
  std::vector<char> image_;
  Region region_;
};

} // namespace harness
