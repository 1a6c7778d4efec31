#pragma once

#include "device/streams.hpp"

namespace gpuccl::cpu {

Streams &streams();

} // namespace gpuccl::cpu
