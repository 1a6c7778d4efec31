#include "core/buffer.hpp"

#include "core/layout.hpp"

#include <exception>
#include <optional>

namespace gpuccl {
namespace {

/// Carries a visitor through C, and any exception back out.
struct PieceRelay {
  const std::function<void(char *, size_t)> &visit;
  char *origin;
  std::exception_ptr failure;

  static void pass_on(void *context, ptrdiff_t offset, size_t bytes) noexcept {
    auto &self = *static_cast<PieceRelay *>(context);
    try {
      // The origin may be null and the offset negative, which is undefined for a pointer.
      self.visit(same_bits<char *>(same_bits<uintptr_t>(self.origin) + offset), bytes);
    } catch (...) {
      self.failure = std::current_exception();
    }
  }
};

template <class VisitSamples>
BufferLocation locate_samples(Locator &locator, VisitSamples visit_samples) {
  BufferLocation found;
  bool on_host = false;
  visit_samples([&](const char *address) {
    const Location here = locator.locate(address);
    on_host |= !here.on_device();
    if (found.on_device()) {
      found.mixed |= here.on_device() && !here.on_any_gpu &&
                     (here.runtime != found.runtime || here.ordinal != found.ordinal);
    } else if (here.runtime != nullptr) {
      found = {here};
    }
  });
  found.mixed |= on_host && found.on_device();
  return found;
}

} // namespace

Buffer::Buffer(const gpuccl_host &host, const gpuccl_arguments &arguments, int blocks)
    : host_(&host), arguments_(arguments), blocks_(blocks) {
  if (blocks > 0 && arguments.types == nullptr) {
    host.describe_type(arguments.type, &type_);
  }
  if (blocks > 0 && arguments.counts.values != nullptr &&
      arguments.displacements.values == nullptr) {
    starts_.resize(blocks);
    for (int index = 1; index < blocks; ++index) {
      starts_[index] =
          starts_[index - 1] + gpuccl_number(arguments.counts, index - 1) * type_.extent;
    }
  }
}

Block Buffer::block(int index) const {
  const gpuccl_arguments &given = arguments_;
  Block block{static_cast<char *>(given.base), count_of(given, index), given.type, type_};
  if (given.types != nullptr) {
    block.handle = given.types[index];
    if (block.count > 0) {
      host_->describe_type(block.handle, &block.type);
    }
    block.origin += gpuccl_number(given.displacements, index);
  } else if (given.displacements.values != nullptr) {
    block.origin += gpuccl_number(given.displacements, index) * type_.extent;
  } else if (given.counts.values != nullptr) {
    block.origin += starts_[index];
  } else {
    block.origin += index * stride();
  }
  return block;
}

size_t Buffer::bytes() const {
  if (arguments_.counts.values == nullptr) {
    return type_.size * arguments_.count * blocks_;
  }
  size_t bytes = 0;
  for (int index = 0; index < blocks_; ++index) {
    bytes += block(index).bytes();
  }
  return bytes;
}

Buffer Buffer::only_block(int index) const {
  const Block one = block(index);
  gpuccl_arguments arguments{};
  arguments.base = one.origin;
  arguments.count = static_cast<ptrdiff_t>(one.count);
  arguments.type = one.handle;
  return {*host_, arguments, 1};
}

void Block::visit_pieces(const gpuccl_host &host,
                         const std::function<void(char *, size_t)> &visit) const {
  if (bytes() == 0) {
    return;
  }
  if (contiguous()) {
    return visit(first(), bytes());
  }
  PieceRelay relay{visit, origin, nullptr};
  host.visit_pieces(handle, count, PieceRelay::pass_on, &relay);
  if (relay.failure) {
    std::rethrow_exception(relay.failure);
  }
}

void Block::visit_samples(const gpuccl_host &host,
                          const std::function<void(const char *)> &visit) const {
  if (contiguous() || type.predefined) {
    return visit(first());
  }
  const auto layout = TypeLayout::of(host, handle, type);
  const ptrdiff_t to_last = static_cast<ptrdiff_t>(count - 1) * type.extent;
  for (const ptrdiff_t offset : layout->samples) {
    visit(origin + offset);
    if (to_last != 0) {
      visit(origin + to_last + offset);
    }
  }
}

BufferLocation Block::locate(const gpuccl_host &host, Locator &locator) const {
  const auto [low, high] = range();
  if (const Location lowest = locator.locate(low); contiguous() || lowest.covers(low, high - low)) {
    return {lowest};
  }
  return locate_samples(locator, [&](const auto &visit) { visit_samples(host, visit); });
}

// Blocks of one datatype lie in one array, unless they are placed from MPI_BOTTOM.
void Buffer::visit_samples(const std::function<void(const char *)> &visit) const {
  const bool apart = arguments_.types != nullptr || arguments_.base == nullptr;
  std::optional<Block> last;
  bool any = false;
  for (int index = 0; index < blocks_; ++index) {
    const Block one = block(index);
    if (one.bytes() > 0 && (!std::exchange(any, true) || apart)) {
      one.visit_samples(*host_, visit);
    } else if (one.bytes() > 0) {
      last = one;
    }
  }
  if (last) {
    last->visit_samples(*host_, visit);
  }
}

BufferLocation Buffer::locate(Locator &locator) const {
  const bool has_no_holes = type_.solid && type_.extent == static_cast<ptrdiff_t>(type_.size);
  if (arguments_.counts.values == nullptr && (type_.predefined || has_no_holes)) {
    return {bytes() > 0 ? locator.locate(static_cast<char *>(arguments_.base) + type_.lowest)
                        : Location{}};
  }
  return locate_samples(locator, [&](const auto &visit) { visit_samples(visit); });
}

} // namespace gpuccl
