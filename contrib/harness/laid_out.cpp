#include "contrib/harness/laid_out.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>

namespace harness {
namespace {

constexpr size_t canary_bytes = 256;
constexpr char filler = 0x5a;

} // namespace

LaidOut::LaidOut(const Spec &spec, const Side &side, const std::vector<Content> &blocks)
    : type(spec.element->handle()), element_(*spec.element),
      start_(canary_bytes + side.misalignment) {
  make_type(reduces(spec.kind) ? Layout::dense : side.layout);
  const size_t size = blocks.size();
  const size_t type_extent = stride_ * element_.extent();
  const bool scattered = spec.uneven && has_displacements(spec.kind);
  // One more, since the bindings refuse null arrays.
  counts.resize(size + 1);
  displacements.resize(size + 1);
  wide_displacements.resize(size + 1);
  // On a grid, MPI_Ialltoallw reads as many types as there are neighbours.
  types.assign(size + 8, type);
  block_starts_.resize(size);
  size_t used = 0;
  for (size_t i = 0; i < size; ++i) {
    const size_t block = scattered ? size - 1 - i : i;
    counts[block] = static_cast<int>(blocks[block].count / positions_.size());
    wide_displacements[block] = static_cast<MPI_Aint>(used * type_extent);
    const size_t displacement = mixes_types(spec.kind) ? used * type_extent : used;
    if (displacement > INT_MAX && has_displacements(spec.kind) &&
        spec.kind != gpuccl_neighbor_alltoallw) {
      throw std::invalid_argument("at that size a displacement is more than an int can hold");
    }
    displacements[block] = static_cast<int>(displacement);
    block_starts_[block] = start_ + used * type_extent;
    used += counts[block] + (scattered ? 1 : 0);
  }
  // Never zero for an ignored buffer: MPI_Ibcast would return on this rank alone, and lose a tag.
  count = size > 0 ? counts[0] : static_cast<int>(spec.count / positions_.size());
  if (size == 0) {
    base = spec.seed % 2 == 0 ? nullptr : gpuccl::same_bits<char *>(uintptr_t{0x7000});
    return;
  }
  image_.resize(start_ + used * type_extent + canary_bytes);
  region_ = side.allocate(image_.size());
  base = region_.start.get() + start_;
}

LaidOut::~LaidOut() { free_type(); }

void LaidOut::free_type() {
  if (type != element_.handle() && type != MPI_DATATYPE_NULL) {
    MPI_Type_free(&type);
  }
}

void LaidOut::make_type(Layout layout) {
  MPI_Datatype pieces = MPI_DATATYPE_NULL;
  switch (layout) {
  case Layout::dense: return;
  case Layout::contiguous:
    positions_ = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    stride_ = 12;
    MPI_Type_contiguous(12, type, &pieces);
    break;
  case Layout::vector:
    positions_ = {0, 1, 3, 4, 6, 7, 9, 10, 12, 13, 15, 16};
    stride_ = 19;
    MPI_Type_vector(6, 2, 3, type, &pieces);
    break;
  case Layout::subarray: {
    positions_ = {5, 6, 7, 9, 10, 11, 17, 18, 19, 21, 22, 23};
    stride_ = 36;
    const std::array sizes{3, 3, 4};
    const std::array part{2, 2, 3};
    const std::array starts{0, 1, 1};
    MPI_Type_create_subarray(3, sizes.data(), part.data(), starts.data(), MPI_ORDER_C, type,
                             &pieces);
    break;
  }
  case Layout::shuffled: {
    positions_ = {9, 10, 11, 2, 20, 21, 22, 23, 24, 5, 6, 15};
    stride_ = 26;
    const std::array lengths{3, 1, 5, 2, 1};
    const std::array starts{9, 2, 20, 5, 15};
    MPI_Type_indexed(5, lengths.data(), starts.data(), type, &pieces);
    break;
  }
  }
  const auto extent = static_cast<MPI_Aint>(element_.extent());
  MPI_Type_create_resized(pieces, layout == Layout::shuffled ? extent : 0,
                          static_cast<MPI_Aint>(stride_) * extent, &type);
  MPI_Type_commit(&type);
  MPI_Type_free(&pieces);
}

void LaidOut::clear() { std::ranges::fill(image_, filler); }

void LaidOut::write(const Spec &spec, size_t block, const Content &content) {
  const std::vector<char> values = values_of(spec, content);
  const size_t extent = element_.extent();
  char *first = &image_[block_starts_[block]];
  if (content.ids.empty()) {
    return;
  }
  if (stride_ == positions_.size() && element_.bytes.find('h') == std::string::npos) {
    for (size_t at = 0; at < content.count * extent; at += values.size()) {
      std::memcpy(first + at, values.data(), std::min(values.size(), content.count * extent - at));
    }
    return;
  }
  for (size_t i = 0; i < content.count; ++i) {
    char *to =
        first + (i / positions_.size() * stride_ + positions_[i % positions_.size()]) * extent;
    const char *from = &values[i * extent % values.size()];
    for (size_t byte = 0; byte < extent; ++byte) {
      to[byte] = element_.bytes[byte] == 'h' ? to[byte] : from[byte];
    }
  }
}

void LaidOut::upload() const {
  if (!image_.empty()) {
    region_.upload(image_.data());
  }
}

std::string LaidOut::compare(double slack) const {
  std::vector<char> found(image_.size());
  if (!found.empty()) {
    region_.download(found.data());
  }
  if (found == image_) {
    return {};
  }
  const size_t extent = element_.extent();
  const auto is_near = [&](size_t at) {
    const auto value_in = [&](const std::vector<char> &bytes) {
      uint16_t bits = 0;
      std::memcpy(&bits, &bytes[at - (at - start_) % extent], extent);
      return element_.narrow->value_of(bits);
    };
    return slack > 0 && std::abs(value_in(found) - value_in(image_)) <= slack;
  };
  for (size_t at = 0; at < found.size(); ++at) {
    const bool inside = at >= start_ && at < found.size() - canary_bytes;
    const bool free = inside && (element_.bytes[(at - start_) % extent] == 'p' ||
                                 (at - start_) / extent >= ignored_from_ || is_near(at));
    if (found[at] != image_[at] && !free) {
      return "byte " + std::to_string(static_cast<ptrdiff_t>(at - start_)) + " of " +
             std::to_string(found.size() - start_ - canary_bytes) + " is " +
             std::to_string(found[at] & 255) + ", not " + std::to_string(image_[at] & 255);
    }
  }
  return {};
}

} // namespace harness
