// The forms in which gpuccl-info says what it has found.
#pragma once

#include "contrib/info/report.hpp"
#include "plan/schedule/msccl.hpp"

namespace info {

std::string as_text(const Report &report);
std::string as_json(const Report &report);
std::string as_svg(const Report &report);

/// Of a verified file.
std::string as_text(const std::vector<gpuccl::msccl::Program> &programs);
std::string as_json(const std::vector<gpuccl::msccl::Program> &programs);

} // namespace info
