#include "engine/buffer.hpp"

#include <exception>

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
      self.visit(self.origin + offset, bytes);
    } catch (...) {
      self.failure = std::current_exception();
    }
  }
};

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

void Buffer::visit_pieces(const std::function<void(char *, size_t)> &visit) const {
  for (int index = 0; index < blocks_; ++index) {
    block(index).visit_pieces(*host_, visit);
  }
}

Location Buffer::locate(Locator &locator) const {
  if (blocks_ > 0 && arguments_.counts.values == nullptr && !from_bottom()) {
    return bytes() > 0 ? locator.locate(static_cast<char *>(arguments_.base) + type_.lowest)
                       : Location{};
  }
  Location location;
  if (from_bottom()) {
    visit_pieces([&](const char *piece, size_t) {
      location = location.on_device() ? location : locator.locate(piece);
    });
    return location;
  }
  for (int index = 0; index < blocks_; ++index) {
    if (const Block one = block(index); one.bytes() > 0) {
      return locator.locate(one.first());
    }
  }
  return location;
}

} // namespace gpuccl
