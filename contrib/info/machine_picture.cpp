#include "contrib/info/machine_picture.hpp"

#include "contrib/info/words.hpp"

#include <algorithm>
#include <cmath>

namespace info {
namespace {

using topo::DeviceKind;

constexpr Point box_size{62, 24};
constexpr Point pitch{70, 58};

class Picture {
public:
  Picture(const Report &report, Canvas &canvas)
      : report_(report), machine_(report.machine), canvas_(canvas),
        children_(machine_.devices.size()), places_(machine_.devices.size()) {
    for (int index = 0; index < std::ssize(machine_.devices); ++index) {
      const int parent = machine_.devices[index].parent;
      (parent == topo::none ? cpus_ : children_[parent]).push_back(index);
    }
    int levels = 0;
    for (const int cpu : cpus_) {
      levels = std::max(levels, height_of(cpu));
    }
    const double top = canvas.height() + (cpus_.size() > 1 ? 55 : 30);
    leaves_y_ = top + levels * pitch.y;
    for (const int cpu : cpus_) {
      place(cpu, top);
    }
  }

  void draw() {
    draw_sockets();
    for (int index = 0; index < std::ssize(machine_.devices); ++index) {
      draw_device(index);
    }
    draw_bonds();
  }

private:
  [[nodiscard]] int height_of(int device) const {
    int height = 0;
    for (const int child : children_[device]) {
      height = std::max(height, height_of(child) + 1);
    }
    return height;
  }

  /// Leaves go side by side in one row, and each parent over the middle of its children.
  void place(int device, double y) {
    const std::vector<int> &children = children_[device];
    for (const int child : children) {
      place(child, y + pitch.y);
    }
    places_[device] =
        children.empty() ? Point{20 + box_size.x / 2 + pitch.x * leaves_++, leaves_y_}
                         : Point{(places_[children.front()].x + places_[children.back()].x) / 2, y};
  }

  /// Every two CPUs are linked, which one bar shows more clearly than all those lines.
  void draw_sockets() {
    const Pen pen{colour_of(topo::LinkType::socket), 2};
    const Point up{0, -26};
    for (size_t index = 1; index < cpus_.size(); ++index) {
      const Point left = places_[cpus_[index - 1]];
      const Point right = places_[cpus_[index]];
      canvas_.line(left, left + up, pen);
      canvas_.line(left + up, right + up, pen);
      canvas_.line(right + up, right, pen);
    }
  }

  void draw_device(int index) {
    const topo::Device &device = machine_.devices[index];
    const Point at = places_[index];
    if (device.parent != topo::none) {
      const Pen pen{colour_of(device.uplink_type)};
      const Point parent = places_[device.parent];
      const double turn = parent.y + 22;
      canvas_.line(parent, {parent.x, turn}, pen);
      canvas_.line({parent.x, turn}, {at.x, turn}, pen);
      canvas_.line({at.x, turn}, at, pen);
      canvas_.text(at + Point{4, -21}, fixed(device.uplink_rate, device.uplink_rate < 10 ? 1 : 0),
                   9, Anchor::start);
    }
    if (device.kind == DeviceKind::gpu) {
      const int gpu = machine_.gpu_on(index);
      const bool used = std::ranges::any_of(
          report_.gpus, [&](int one) { return machine_.gpus[one].device == index; });
      canvas_.box(at, box_size, used ? gpu_fill : "white",
                  "GPU " + std::to_string(gpu) + (machine_.is_partition(gpu) ? "…" : ""));
    } else if (device.kind == DeviceKind::adapter) {
      draw_ports(index);
    } else {
      canvas_.box(at, box_size, plain_fill,
                  device.kind == DeviceKind::cpu ? "CPU " + device.id : "switch");
    }
  }

  void draw_ports(int adapter) {
    Point at = places_[adapter];
    for (const topo::Nic &nic : machine_.nics) {
      if (nic.device == adapter) {
        canvas_.box(at, box_size, nic_fill, nic.name);
        at.y += box_size.y;
      }
    }
  }

  void draw_bonds() {
    const double bottom = leaves_y_ + box_size.y / 2;
    const auto foot = [&](int gpu) { return Point{places_[machine_.gpus[gpu].device].x, bottom}; };
    const double switch_y = bottom + 55;
    std::vector<double> switched;
    for (const topo::Bond &bond : machine_.bonds) {
      const Pen pen{colour_of(bond.type), std::min(1.2 * bond.count, 6.0), bond.doubtful};
      const auto badge = [&](Point at) {
        if (bond.count > 1) {
          canvas_.disc(at, bond.count > 9 ? 10 : 7.5, "white", std::to_string(bond.count));
        }
      };
      Point left = foot(bond.gpu);
      if (bond.peer == topo::Bond::nvswitch) {
        canvas_.line(left, {left.x, switch_y}, pen);
        badge(left + Point{0, 22});
        switched.push_back(left.x);
        continue;
      }
      Point right = foot(bond.peer);
      if (right.x < left.x) {
        std::swap(left, right);
      }
      // Longer arcs start further out, so that the ends of a GPU's arcs do not cover each other.
      const double span = right.x - left.x;
      const double inset = 24 / std::sqrt(span / pitch.x);
      const double depth = 0.8 * std::pow(span, 0.82) - 6;
      canvas_.arc(left + Point{inset, 0}, right - Point{inset, 0}, depth, pen);
      badge((left + right) * 0.5 + Point{0, depth});
    }
    if (!switched.empty()) {
      const auto [first, last] = std::ranges::minmax(switched);
      canvas_.box({(first + last) / 2, switch_y}, {last - first + box_size.x, box_size.y},
                  plain_fill, "NVSwitch");
    }
  }

  const Report &report_;
  const topo::Machine &machine_;
  Canvas &canvas_;
  std::vector<int> cpus_;
  std::vector<std::vector<int>> children_;
  std::vector<Point> places_;
  double leaves_y_ = 0;
  int leaves_ = 0;
};

} // namespace

void draw_machine(const Report &report, Canvas &canvas) { Picture(report, canvas).draw(); }

} // namespace info
