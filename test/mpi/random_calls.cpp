#include "test/mpi/random_calls.hpp"

RandomCalls::RandomCalls()
    : common_(std::getenv("TEST_SEED") != nullptr ? std::stoull(std::getenv("TEST_SEED")) : 1),
      own_(mix(common_(), world_rank())) {}

Spec RandomCalls::random_spec(gpuccl_kind kind, bool across_nodes) {
  Spec spec{.kind = kind, .seed = common_()};
  do {
    spec.element = &elements().at(common_() % elements().size());
    spec.op = spec.element->ops.at(common_() % spec.element->ops.size());
  } while (reduces(kind) && spec.op == Op::matrix);
  const bool derived = !reduces(kind) && common_() % 2 == 0;
  // Across nodes, a sum of narrow floats rounds at each hop, and the reference only once.
  if (across_nodes && spec.element->narrow != nullptr &&
      (spec.op == Op::sum || spec.op == Op::avg)) {
    spec.element = &element_named("float");
  }
  const size_t most_bytes = common_() % 16 == 0  ? 3 * mib / world_size()
                            : common_() % 3 == 0 ? 100 * kib
                                                 : 600;
  const size_t unit = derived ? group_elements : 1;
  spec.count = (1 + common_() % (1 + most_bytes / spec.element->extent() / unit)) * unit;
  spec.form = static_cast<Form>(common_() % 3);
  spec.root = static_cast<int>(common_() % 100);
  spec.in_place = common_() % 3 == 0;
  spec.uneven = common_() % 2 == 0;
  spec.extreme = true;
  // The root's blocks may all be empty, or not matter to the others.
  const uint64_t mixing = common_() % (spec.uneven || kind >= gpuccl_neighbor_allgather ? 2 : 3);
  const bool unaligned = common_() % 3 == 0;
  for (Side *side : {&spec.send, &spec.recv}) {
    // Were all on the host, the stock component would reduce large calls, and it fails on extremes.
    const bool plain = mixing == 0 || world_rank() == spec.root % world_size();
    side->allocate = allocator(plain         ? Memory::device
                               : mixing == 1 ? static_cast<Memory>(1 + own_() % 3)
                                             : static_cast<Memory>(own_() % 5));
    side->layout = derived ? static_cast<Layout>(own_() % 5) : Layout::dense;
    side->misalignment =
        unaligned ? own_() % 16 * (own_() % 4 == 0 ? 1 : spec.element->extent()) : 0;
  }
  return spec;
}
