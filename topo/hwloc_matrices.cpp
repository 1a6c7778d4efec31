#include "topo/gpu_models.hpp"
#include "topo/neighbours.hpp"
#include "topo/readers.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

namespace gpuccl::topo {
namespace {

using xml::Element;

/// The numbers in all children of that name. An index may follow its type, as in "OSDev:802".
std::vector<int64_t> numbers_in(const Element &matrix, std::string_view name) {
  std::vector<int64_t> numbers;
  for (const Element &child : matrix.children) {
    std::istringstream words(child.name == name ? child.content : "");
    for (std::string word; words >> word;) {
      const std::string_view digits = std::string_view(word).substr(word.find(':') + 1);
      const auto [end, error] =
          std::from_chars(digits.begin(), digits.end(), numbers.emplace_back());
      if (error != std::errc{} || end != digits.end() || numbers.back() < 0) {
        child.fail(xml::quoted(word) + " is not a whole number");
      }
    }
  }
  return numbers;
}

struct Matrix {
  /// For each row: a GPU, own_cpu, Bond::nvswitch for any other PCI device, or none if it adds
  /// nothing.
  std::vector<int> ends;
  std::vector<int64_t> values;

  Matrix(const Element &element, const std::map<int64_t, int> &device_of, Machine &machine)
      : values(numbers_in(element, "u64values")) {
    for (const int64_t index : numbers_in(element, "indexes")) {
      const auto found = device_of.find(index);
      if (found == device_of.end()) {
        element.fail("the matrix names object " + std::to_string(index) +
                     ", which is no device of this file");
      }
      const int gpu = machine.gpu_on(found->second);
      const bool again = gpu != none && std::ranges::count(ends, gpu) > 0;
      if (again && !machine.is_partition(gpu)) {
        element.fail("the matrix names one GPU twice");
      }
      if (found->second == none) {
        machine.note("GPUs that are on no PCI device are left out.");
      }
      ends.push_back(again               ? none
                     : found->second < 0 ? found->second
                     : gpu != none       ? gpu
                                         : Bond::nvswitch);
    }
    const auto size = static_cast<size_t>(element.integer("nbobjs", 0, 1024));
    if (ends.size() != size || values.size() != size * size) {
      element.fail("the matrix of " + std::to_string(size) + " objects has " +
                   std::to_string(ends.size()) + " indexes and " + std::to_string(values.size()) +
                   " values");
    }
    for (size_t cell = 0; cell < values.size(); ++cell) {
      if (values[cell] != at(cell % size, cell / size)) {
        element.fail("row " + std::to_string(cell / size) + " and column " +
                     std::to_string(cell / size) + " of the matrix differ");
      }
    }
  }

  [[nodiscard]] int64_t at(size_t row, size_t column) const {
    return values[row * ends.size() + column];
  }
};

/// Values are in MB/s.
void read_nvlinks(const Matrix &matrix, Machine &machine) {
  for (size_t row = 0; row < matrix.ends.size(); ++row) {
    const int gpu = matrix.ends[row];
    if (gpu < 0) {
      continue;
    }
    std::map<int, double> rate_to;
    double total = 0;
    for (size_t column = 0; column < matrix.ends.size(); ++column) {
      if (column != row && matrix.ends[column] != none && matrix.at(row, column) > 0) {
        rate_to[matrix.ends[column]] += static_cast<double>(matrix.at(row, column)) / 1000;
        total += static_cast<double>(matrix.at(row, column)) / 1000;
      }
    }
    // hwloc 2.9.0 counts both directions of an A100's or H100's links.
    const GpuModel model = gpu_model(machine.gpus[gpu].architecture, LinkType::nvlink);
    const double most = model.ports * model.rate;
    const double scale = total > most && !model.architecture.empty() ? most / total : 1;
    if (scale < 0.9) {
      machine.note("The NVLink matrix gives GPUs more links than they have, so it is scaled down.");
    }
    for (const auto &[peer, rate] : rate_to) {
      const double links = std::clamp(std::round(rate * scale / model.rate), 1.0, 64.0);
      if (peer == own_cpu) {
        machine.bond_to_cpu(gpu, links * model.rate, LinkType::nvlink);
      } else if (peer == Bond::nvswitch || gpu < peer) {
        machine.bonds.push_back({gpu, peer, LinkType::nvlink, static_cast<int>(links), model.rate});
      }
    }
  }
  machine.bonds_counted = true;
}

/// hwloc writes 100 GB/s for any two GPUs of a hive, however far apart. So XGMIBandwidth only
/// stands in for XGMIHops in files that are older than that.
void read_xgmi(const Matrix &matrix, bool of_hops, Machine &machine) {
  std::vector<Neighbours> pairs;
  for (size_t row = 0; row < matrix.ends.size(); ++row) {
    for (size_t column = row + 1; column < matrix.ends.size(); ++column) {
      const int64_t value = matrix.at(row, column);
      if (matrix.ends[row] >= 0 && matrix.ends[column] >= 0 && (of_hops ? value == 1 : value > 0)) {
        pairs.push_back({matrix.ends[row], matrix.ends[column], LinkType::xgmi});
      }
    }
  }
  bond_neighbours(machine, pairs);
}

} // namespace

void read_hwloc_matrices(const Element &root, const std::map<int64_t, int> &device_of,
                         Machine &machine) {
  const auto named = [&](std::string_view name) -> std::optional<Matrix> {
    for (const Element &child : root.children) {
      if (child.name.starts_with("distances2") && child.find("name") == name) {
        return Matrix(child, device_of, machine);
      }
    }
    return std::nullopt;
  };
  if (const auto nvlinks = named("NVLinkBandwidth")) {
    read_nvlinks(*nvlinks, machine);
  } else if (const auto hops = named("XGMIHops")) {
    read_xgmi(*hops, true, machine);
  } else if (const auto bandwidths = named("XGMIBandwidth")) {
    read_xgmi(*bandwidths, false, machine);
  }
}

} // namespace gpuccl::topo
