#include "topo/gpu_models.hpp"

namespace gpuccl::topo {

GpuModel gpu_model(std::string_view architecture, LinkType type) {
  // Names match by their start, so "gfx94" is all of MI300, and "gfx90a:xnack-" is found.
  constexpr std::array<GpuModel, 11> models{{{"gfx906", 46, 2, 2},
                                             {"gfx908", 46, 3, 3},
                                             {"gfx90a", 50, 7, 4},
                                             {"gfx94", 64, 7, 7},
                                             {"gfx95", 76.8, 7, 7},
                                             {"sm_6", 20, 4, 4},
                                             {"sm_7", 25, 6, 4},
                                             {"sm_80", 25, 12, 4},
                                             {"sm_86", 14.06, 4, 1},
                                             {"sm_9", 25, 18, 4},
                                             {"sm_10", 50, 18, 4}}};
  for (const GpuModel &model : models) {
    if (architecture.starts_with(model.architecture)) {
      return model;
    }
  }
  return type == LinkType::xgmi ? GpuModel{"", 46, 7, 7} : GpuModel{"", 25, 6, 4};
}

std::string_view architecture_of(unsigned vendor, unsigned device) {
  struct Family {
    unsigned vendor, first, last;
    std::string_view architecture;
  };
  constexpr std::array<Family, 11> families{{{amd_vendor, 0x66a0, 0x66af, "gfx906"},
                                             {amd_vendor, 0x7380, 0x739f, "gfx908"},
                                             {amd_vendor, 0x7400, 0x741f, "gfx90a"},
                                             {amd_vendor, 0x74a0, 0x74bf, "gfx942"},
                                             {amd_vendor, 0x75a0, 0x75bf, "gfx950"},
                                             {nvidia_vendor, 0x15f0, 0x15ff, "sm_60"},
                                             {nvidia_vendor, 0x1d80, 0x1dff, "sm_70"},
                                             {nvidia_vendor, 0x2080, 0x20ff, "sm_80"},
                                             {nvidia_vendor, 0x2300, 0x237f, "sm_90"},
                                             {nvidia_vendor, 0x2900, 0x297f, "sm_100"},
                                             {nvidia_vendor, 0x3180, 0x31ff, "sm_103"}}};
  for (const Family &family : families) {
    if (vendor == family.vendor && device >= family.first && device <= family.last) {
      return family.architecture;
    }
  }
  return {};
}

double c2c_rate_of(unsigned vendor, unsigned device) {
  // Grace has ten links. GH200 gives them to one GPU, and GB200 and GB300 to two.
  constexpr double link_rate = 44.712;
  const int links = device == 0x2342 || device == 0x2348                       ? 10
                    : device == 0x2941 || device == 0x31c2 || device == 0x31c3 ? 5
                                                                               : 0;
  return vendor == nvidia_vendor ? links * link_rate : 0;
}

} // namespace gpuccl::topo
