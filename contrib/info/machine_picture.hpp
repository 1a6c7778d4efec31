#pragma once

#include "contrib/info/canvas.hpp"
#include "contrib/info/report.hpp"

namespace info {

/// Below what the canvas holds: the PCI trees, with the bonds hanging under their GPUs.
void draw_machine(const Report &report, Canvas &canvas);

} // namespace info
