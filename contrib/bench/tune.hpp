#pragma once

#include "contrib/bench/options.hpp"

namespace bench {

/// Measures every algorithm, protocol and number of channels at each size, and adds the quickest to
/// the tuning file. Throws if a result is wrong.
void tune(const Options &options);

} // namespace bench
