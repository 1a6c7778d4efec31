#pragma once

#include "device/stream_tools.hpp"

namespace gpuccl::cpu {

Streams &streams();
StreamTools &stream_tools();

} // namespace gpuccl::cpu
