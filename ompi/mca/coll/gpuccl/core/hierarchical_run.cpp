#include "core/hierarchical_run.hpp"

namespace gpuccl {
namespace {

/// All its blocks as one.
gpuccl_arguments joined(const Buffer &buffer, const gpuccl_host &host) {
  gpuccl_arguments arguments{};
  arguments.type = host.byte_type;
  if (buffer.blocks() > 0) {
    const Block first = buffer.block(0);
    arguments.base = first.origin;
    arguments.count = static_cast<ptrdiff_t>(first.count) * buffer.blocks();
    arguments.type = first.handle;
  }
  return arguments;
}

} // namespace

bool HierarchicalRun::fits(const GpuGroups &groups, const Collective &collective, bool large) {
  // A Scatterv would write the holes, and an average of averages needs equal weights.
  if (collective.facts.has_holes ||
      (collective.reduction->op == GPUCCL_OPERATOR_AVERAGE && !groups.regular)) {
    return false;
  }
  switch (collective.call.kind) {
  case gpuccl_allreduce: return true;
  // With its blocks on the host, a leader would have no GPU to serve the root from.
  case gpuccl_reduce:
  case gpuccl_bcast: return large;
  case gpuccl_allgather:
  case gpuccl_reduce_scatter_block: return groups.regular;
  default: return false;
  }
}

HierarchicalRun::HierarchicalRun(GpuGroups &groups, const Call &call, uint32_t round,
                                 bool on_device)
    : groups_(groups), call_(call), round_(round) {
  if (groups.leaders) {
    find_hub(on_device);
  }
}

// A small call crosses from the host, so the first stage puts it there.
void HierarchicalRun::find_hub(bool on_device) {
  const int blocks = planner::most_blocks(kind_, whole_.communicator.size);
  const size_t bytes = block_bytes_ * blocks;
  const Buffer &own = kind_ == gpuccl_bcast && is_root(0) ? whole_.send : whole_.recv;
  if (on_device && own.bytes() == bytes) {
    hub_ = own.block(0).first();
    return;
  }
  try {
    // Only a pool's memory can be freed without waiting for the GPU.
    room_ = on_device
                ? std::make_shared<PoolBlock>(call_.gpu->shared_device(), MemoryKind::pool, bytes)
                : nullptr;
  } catch (const DeviceError &error) {
    whole_.process.warn(staging_loss, error.what());
  }
  room_ = room_ != nullptr ? room_ : whole_.process.host_pool.take(bytes);
  hub_ = room_->data();
}

template <class Has>
gpuccl_arguments HierarchicalRun::hub_blocks(size_t bytes, size_t first, size_t step, Has has) {
  counts_.clear();
  displacements_.clear();
  for (int member = 0; member < groups_.sharers.mpi.size; ++member) {
    counts_.push_back(has(member) ? static_cast<ptrdiff_t>(bytes) : 0);
    displacements_.push_back(static_cast<ptrdiff_t>(first + member * step));
  }
  return {hub_,   0, {counts_.data(), true}, {displacements_.data(), true}, whole_.host.byte_type,
          nullptr};
}

void HierarchicalRun::describe_collect() {
  gpuccl_call &call = stage_call_;
  call.send = joined(whole_.send, whole_.host);
  const size_t first = kind_ == gpuccl_allgather ? whole_.communicator.rank * block_bytes_ : 0;
  if (reduces(kind_)) {
    call.kind = gpuccl_reduce;
    call.recv = call.send;
    call.recv.base = hub_;
  } else {
    call.kind = gpuccl_gatherv;
    call.op = nullptr;
    call.recv =
        hub_blocks(block_bytes_, first, kind_ == gpuccl_allgather ? block_bytes_ : 0,
                   [&](int member) { return kind_ == gpuccl_allgather || is_root(member); });
  }
  if (hub_ != nullptr && whole_.send.blocks() > 0 && whole_.send.block(0).first() == hub_ + first) {
    call.send.base = const_cast<void *>(whole_.host.in_place);
  }
}

void HierarchicalRun::describe_cross() {
  gpuccl_call &call = stage_call_;
  const int blocks = planner::most_blocks(kind_, groups_.sharers.mpi.size);
  call.root = planner::has_root(kind_) ? groups_.leader_of(whole_.call.root) : 0;
  call.recv = {hub_,   static_cast<ptrdiff_t>(block_bytes_) * blocks, {}, {}, whole_.host.byte_type,
               nullptr};
  if (reduces(kind_)) {
    call.recv.count = static_cast<ptrdiff_t>(whole_.send.block(0).count) * blocks;
    call.recv.type = whole_.send.block(0).handle;
  }
  call.send = call.recv;
  if (kind_ != gpuccl_bcast && (kind_ != gpuccl_reduce || call.root == groups_.leaders->mpi.rank)) {
    call.send.base = const_cast<void *>(whole_.host.in_place);
  }
}

void HierarchicalRun::describe_deliver() {
  gpuccl_call &call = stage_call_;
  const int blocks = kind_ == gpuccl_allgather ? whole_.communicator.size : 1;
  call.kind = gpuccl_scatterv;
  call.op = nullptr;
  call.send = hub_blocks(
      block_bytes_ * blocks, 0, whole_.scatters_reduction() ? block_bytes_ : 0, [&](int member) {
        return !planner::has_root(kind_) || is_root(member) == (kind_ == gpuccl_reduce);
      });
  call.recv = joined(whole_.recv, whole_.host);
  if (hub_ != nullptr && room_ == nullptr) {
    call.recv.base = const_cast<void *>(whole_.host.in_place);
  }
}

bool HierarchicalRun::takes_part() const {
  if (stage_ == Stage::cross) {
    return groups_.leaders.has_value();
  }
  const bool only_at_root = kind_ == (stage_ == Stage::collect ? gpuccl_bcast : gpuccl_reduce);
  return !only_at_root || std::ranges::count(groups_.sharers.ranks, whole_.call.root) > 0;
}

bool HierarchicalRun::advance() {
  for (; stage_ != Stage::done && !disagrees_;
       stage_ = static_cast<Stage>(static_cast<int>(stage_) + 1)) {
    if (!run_ && !takes_part()) {
      continue;
    }
    if (!run_) {
      stage_call_ = whole_.call;
      stage_call_.root = 0;
      stage_ == Stage::collect ? describe_collect()
      : stage_ == Stage::cross ? describe_cross()
                               : describe_deliver();
      run_.emplace(part(), call_, stage_call_, round_);
    }
    try {
      if (!run_->advance()) {
        return false;
      }
    } catch (const Error &error) {
      disagrees_ = error.kind() == gpuccl_mismatch;
      if (disagrees_) {
        return false;
      }
      throw;
    }
    const Path &path = run_->path();
    if (stage_ == Stage::cross) {
      path_.between_gpus = path.algorithm;
      path_.channels = path.channels;
    } else if (path_.algorithm != Algorithm::fused) {
      path_.algorithm = path.algorithm;
    }
    path_.backend = std::max(path_.backend, path.backend);
    path_.transports |= path.transports;
    run_.reset();
  }
  return stage_ == Stage::done;
}

std::vector<int> HierarchicalRun::awaited() {
  return disagrees_ ? part().ranks : run_ ? run_->awaited() : std::vector<int>();
}

} // namespace gpuccl
