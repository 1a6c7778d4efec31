#include "core/collective.hpp"

#include "core/error.hpp"
#include "plan/algorithms/patterns.hpp"

namespace gpuccl {

Collective::Collective(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call)
    : Outline(process.host, communicator, call), process(process) {
  find_reduction();
}

void Collective::find_reduction() {
  const Reduction wanted =
      reduces(call.kind) ? Reduction{host.element_of(call.recv.type), host.operator_of(call.op)}
                         : Reduction{};
  const ReductionFacts found = facts_of(wanted);
  const bool exists = found.exists && wanted.copies() != reduces(call.kind);
  if (exists) {
    reduction = wanted;
    facts = found;
  }
  // Bindings pass as bytes what they have no datatype for, such as bfloat16.
  if (reduces(call.kind) && !call.internal && host.is_own_op(call.op) &&
      !(exists && host.is_number(call.recv.type))) {
    throw Error(gpuccl_bad_operation, "in " + std::string(name_of(call.kind)) +
                                          ", that operation of <gpuccl.h> is not defined on that "
                                          "datatype, which must be a number's");
  }
}

bool Collective::locate(Locator &locator) {
  const std::array before{send_location, recv_location};
  recv_location = recv.locate(locator);
  send_location = in_place && recv.bytes() > 0 ? recv_location : send.locate(locator);
  return !before[0].same_allocation(send_location) || !before[1].same_allocation(recv_location);
}

Gpu *Collective::find_gpu() const {
  try {
    Gpu *gpu = process.local.gpu_for(place());
    if (gpu != nullptr && (!recv_location.on_device() || gpu->device().holds(recv_location))) {
      return gpu;
    }
    process.warn(staging_loss, "this process has buffers on more than one GPU or context");
  } catch (const DeviceError &error) {
    process.warn(staging_loss, error.what());
  }
  return nullptr;
}

Location Collective::place_of_default_stream(const Gpu *gpu) const {
  if (gpu != nullptr) {
    return gpu->device().place();
  }
  if (!place().on_any_gpu) {
    return place();
  }
  // Pinned memory alone does not give the process a GPU.
  const Location current = place().runtime->current(nullptr);
  const std::shared_ptr<Device> own = current.on_any_gpu ? process.local.device() : nullptr;
  return own != nullptr && own->holds(current) && own->alive() ? own->place() : current;
}

Signature Collective::signature() const {
  const Reduction used = reduction.value_or(Reduction{});
  Signature signature{};
  signature.block_bytes = has_even_blocks() && send.blocks() + recv.blocks() > 0
                              ? bytes_of((recv.blocks() > 0 ? recv : send).block(0))
                              : 0;
  signature.kind = call.kind;
  signature.root = call.root;
  signature.element = used.element;
  signature.op = used.op;
  return signature;
}

char *Collective::even_blocks(Side side, size_t block_bytes) const {
  const Buffer &given = buffer(side);
  char *const first = given.blocks() > 0 ? given.block(0).first() : nullptr;
  // Even blocks are all as far apart as the first two.
  for (int index = 0; index < (has_even_blocks() ? std::min(given.blocks(), 2) : given.blocks());
       ++index) {
    const Block block = given.block(index);
    if (!(block.contiguous() || facts.has_holes) || bytes_of(block) != block_bytes ||
        block.first() != first + index * block_bytes) {
      return nullptr;
    }
  }
  return first;
}

bool Collective::needs_order(bool reproducible) const {
  // A guest cannot start the stock component's calls late, as it does not give out their tags.
  return !facts.pairwise || host.guest || (reproducible && depends_on_order());
}

bool Collective::depends_on_order() const {
  const gpuccl_element element = reduction.value_or(Reduction{}).element;
  return reduces(call.kind) && (element < GPUCCL_ELEMENT_I8 || element > GPUCCL_ELEMENT_U64);
}

void Collective::note(Path path, Report::Clock::duration time) const {
  if (!call.internal && !call.unreported) {
    process.report.note(ReportKey::of(call, path), process.report.counting() ? bytes() : 0, time);
  }
}

} // namespace gpuccl
