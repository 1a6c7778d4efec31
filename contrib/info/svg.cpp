#include "contrib/info/formats.hpp"
#include "contrib/info/machine_picture.hpp"
#include "contrib/info/words.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace info {
namespace {

constexpr double margin = 20;
constexpr double disc_radius = 11;
constexpr double chain_pitch = 34;

void draw_legend(Canvas &canvas) {
  using enum topo::LinkType;
  Point at{margin, canvas.height() + 18};
  for (const topo::LinkType type : {xgmi, nvlink, pcie, socket}) {
    canvas.line(at, at + Point{22, 0}, {colour_of(type), 3});
    canvas.text(at + Point{28, 0}, std::string(traits_of(type).name), 11, Anchor::start);
    at.x += 92;
  }
  canvas.text({margin, at.y + 18},
              "PCIe shows its signalled GB/s, and bundles their number of links. Dashes may pass "
              "through other GPUs.",
              11, Anchor::start);
}

/// One channel. A ring's GPUs are on a circle, in the same places in every picture. A chain's are
/// in a row, in its order.
class ChannelPicture {
public:
  ChannelPicture(const Report &report, bool ring)
      : report_(report), ring_(ring), radius_(ring ? std::max(54.0, 6.0 * report.plan.gpus) : 0) {}

  [[nodiscard]] Point size() const {
    if (!ring_) {
      return {std::max(chain_pitch * (report_.plan.gpus + 1), 170.0),
              report_.nodes > 1 ? 100.0 : 64.0};
    }
    return {std::max(2 * radius_ + 50, 170.0), 2 * radius_ + (report_.nodes > 1 ? 90 : 60)};
  }

  void draw(const topo::Channel &channel, const std::string &title, Point corner,
            Canvas &canvas) const {
    const Point centre = corner + Point{size().x / 2, radius_ + 36};
    canvas.text(corner + Point{size().x / 2, 10}, title, 11);
    const std::vector<int> &order = channel.gpus;
    const bool closed = ring_ && channel.entry_nic == topo::none;
    for (size_t hop = 0; hop < order.size() - (closed ? 0 : 1); ++hop) {
      draw_hop(order, hop, centre, canvas);
    }
    for (const int gpu : order) {
      const bool meets_nic = channel.entry_nic != topo::none &&
                             (gpu == order.front() || (ring_ && gpu == order.back()));
      canvas.disc(centre + offset_of(order, gpu), disc_radius, meets_nic ? nic_fill : gpu_fill,
                  std::to_string(report_.gpus[gpu]));
    }
    if (channel.entry_nic != topo::none) {
      const Point below = centre + Point{0, radius_ + 32};
      draw_nic(channel.entry_nic, order.front(), ring_ ? "in " : "at ",
               below + (ring_ ? Point{-52, 0} : offset_of(order, order.front())), canvas);
      if (ring_) {
        draw_nic(channel.exit_nic, order.back(), "out ", below + Point{16, 0}, canvas);
      }
    }
  }

private:
  [[nodiscard]] Point offset_of(const std::vector<int> &order, int gpu) const {
    if (!ring_) {
      const auto place = static_cast<double>(std::ranges::find(order, gpu) - order.begin());
      return {(place - (report_.plan.gpus - 1) / 2.0) * chain_pitch, 0};
    }
    const double angle = 2 * std::numbers::pi * gpu / report_.plan.gpus;
    return Point{std::sin(angle), -std::cos(angle)} * radius_;
  }

  void draw_hop(const std::vector<int> &order, size_t hop, Point centre, Canvas &canvas) const {
    const int from = order[hop];
    const int to = order[(hop + 1) % order.size()];
    const topo::Path &path = report_.plan.unrelayed(from, to);
    topo::LinkType slowest = topo::LinkType::xgmi;
    for (const int link : path.links) {
      slowest = std::max(slowest, report_.plan.links[link].type);
    }
    const Pen pen{colour_of(slowest), 1.6, path.kind == topo::PathClass::forwarded};
    const Point start = centre + offset_of(order, from);
    const Point end = centre + offset_of(order, to);
    if (!ring_) {
      canvas.line(start, end, pen);
      return;
    }
    // A straight line to a GPU close by would graze the ones between.
    const int steps = std::abs(from - to);
    const bool adjacent = steps == 1 || steps == report_.plan.gpus - 1;
    const Point pull = centre + (start + end - centre * 2) * (adjacent ? 0.5 : 0.2);
    const Point tip =
        end + (pull - end) * (disc_radius / std::hypot(pull.x - end.x, pull.y - end.y));
    canvas.curve(start, pull, tip, pen);
    canvas.arrow_head(pull, tip, pen);
  }

  void draw_nic(int nic, int gpu, const std::string &verb, Point at, Canvas &canvas) const {
    canvas.box(at + Point{18, -6}, {62, 18}, nic_fill, report_.machine.nics[nic].name);
    canvas.text(at + Point{18, 11}, verb + "GPU " + std::to_string(report_.gpus[gpu]), 10);
  }

  const Report &report_;
  bool ring_;
  double radius_;
};

/// Channels that are alike share a picture.
void draw_channels(const Report &report, bool rings, double width, Canvas &canvas) {
  const std::vector<topo::Channel> &channels = rings ? report.plan.rings : report.plan.trees;
  const std::string noun = rings ? "ring" : "chain";
  canvas.text({margin, canvas.height() + 30},
              (rings ? "" : "Trees: ") + counted(channels.size(), noun) + " of " +
                  fixed(channels.front().bandwidth) + " GB/s, " + fixed(total_bandwidth(channels)) +
                  " in all",
              15, Anchor::start);
  const ChannelPicture picture(report, rings);
  const int columns = std::max(1, static_cast<int>(width / picture.size().x));
  const double top = canvas.height() + 10;
  int drawn = 0;
  for (auto channel = channels.begin(); channel != channels.end(); ++channel) {
    if (std::find(channels.begin(), channel, *channel) != channel) {
      continue;
    }
    const auto repeats = std::count(channel + 1, channels.end(), *channel);
    const int row = drawn / columns;
    picture.draw(*channel,
                 noun + " " + std::to_string(channel - channels.begin()) +
                     (repeats > 0 ? " and " + std::to_string(repeats) + " more" : ""),
                 {margin + drawn % columns * picture.size().x, top + row * picture.size().y},
                 canvas);
    ++drawn;
  }
}

} // namespace

std::string as_svg(const Report &report) {
  Canvas canvas;
  canvas.text({margin, margin + 4},
              counted(report.nodes, "node") + " of " + counted(report.gpus.size(), "GPU") +
                  " and " + counted(report.machine.nics.size(), "NIC"),
              18, Anchor::start);
  draw_legend(canvas);
  draw_machine(report, canvas);
  if (report.gpus.size() * report.nodes > 1) {
    const double width = std::max(canvas.width(), 860.0);
    draw_channels(report, true, width, canvas);
    draw_channels(report, false, width, canvas);
  }
  return canvas.svg();
}

} // namespace info
