// The few shapes that the pictures need, written as SVG.
#pragma once

#include "topo/links.hpp"

#include <string>

namespace info {

struct Point {
  double x = 0;
  double y = 0;

  Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  Point operator*(double factor) const { return {x * factor, y * factor}; }
};

struct Pen {
  std::string_view colour;
  double width = 1.5;
  bool dashed = false;
};

enum class Anchor : uint8_t { start, middle };

/// They stay apart for readers who confuse red and green.
constexpr std::string_view colour_of(gpuccl::topo::LinkType type) {
  constexpr std::array<std::string_view, 5> colours{"#d55e00", "#009e73", "#667788", "#9b59b6",
                                                    "#0072b2"};
  return colours.at(static_cast<size_t>(type));
}

constexpr std::string_view gpu_fill = "#ffe9b3";
constexpr std::string_view nic_fill = "#d6ecfa";
constexpr std::string_view plain_fill = "#eeeeee";

/// Later shapes cover earlier ones, and text covers all. It grows to hold what is drawn.
class Canvas {
public:
  void line(Point from, Point to, const Pen &pen);
  /// An elliptic arc that hangs `depth` below two points of one height.
  void arc(Point left, Point right, double depth, const Pen &pen);
  /// A curve that bends towards `pull`.
  void curve(Point from, Point pull, Point to, const Pen &pen);
  void arrow_head(Point from, Point tip, const Pen &pen);
  /// A label that is too long for the box is cut short.
  void box(Point centre, Point size, std::string_view fill, const std::string &label);
  void disc(Point centre, double radius, std::string_view fill, const std::string &label);
  void text(Point at, const std::string &words, double size = 12, Anchor anchor = Anchor::middle);

  [[nodiscard]] double width() const { return corner_.x; }
  [[nodiscard]] double height() const { return corner_.y; }
  [[nodiscard]] std::string svg() const;

private:
  void stroke(const std::string &path, const Pen &pen);
  void reach(Point point);

  std::string strokes_;
  std::string shapes_;
  std::string texts_;
  Point corner_;
};

} // namespace info
