#pragma once

#include "contrib/info/report.hpp"
#include "topo/runtime_facts.hpp"

namespace info {

struct BackEnds {
  std::vector<BackEnd> list;
  /// The GPUs of the first back end that has any.
  topo::RuntimeFacts facts;
  bool time_sliced = false;
};

/// Opens every back end, and each of its GPUs.
BackEnds find_back_ends();

} // namespace info
