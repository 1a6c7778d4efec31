#include "contrib/info/canvas.hpp"

#include "contrib/info/words.hpp"

#include <cmath>

namespace info {
namespace {

/// A letter's width over its size, with room for wide fonts.
constexpr double letter_width = 0.62;

std::string pair(Point point) { return fixed(point.x) + " " + fixed(point.y); }

std::string attribute(const std::string &name, double value) {
  return " " + name + "=\"" + fixed(value) + "\"";
}

std::string painted(std::string_view fill) {
  return " fill=\"" + std::string(fill) + "\" stroke=\"#444\"/>\n";
}

/// Names come from an XML parser, so they hold no character that XML forbids.
std::string escaped(const std::string &words) {
  std::string text;
  for (const char letter : words) {
    switch (letter) {
    case '<': text += "&lt;"; break;
    case '>': text += "&gt;"; break;
    case '&': text += "&amp;"; break;
    default: text += letter;
    }
  }
  return text;
}

std::string shortened(const std::string &words, size_t most) {
  if (words.size() <= most) {
    return words;
  }
  size_t end = most - 1;
  while ((words[end] & 0xc0) == 0x80) {
    --end; // Within a letter of UTF-8.
  }
  return words.substr(0, end) + "…";
}

} // namespace

void Canvas::reach(Point point) {
  corner_ = {std::max(corner_.x, point.x), std::max(corner_.y, point.y)};
}

void Canvas::stroke(const std::string &path, const Pen &pen) {
  strokes_ += "<path d=\"" + path + R"(" fill="none" stroke=")" + std::string(pen.colour) + "\"" +
              attribute("stroke-width", pen.width) +
              (pen.dashed ? " stroke-dasharray=\"5 3\"/>\n" : "/>\n");
}

void Canvas::line(Point from, Point to, const Pen &pen) {
  stroke("M" + pair(from) + "L" + pair(to), pen);
}

void Canvas::arc(Point left, Point right, double depth, const Pen &pen) {
  const std::string radii = pair({(right.x - left.x) / 2, std::abs(depth)});
  stroke("M" + pair(left) + "A" + radii + (depth > 0 ? " 0 0 0 " : " 0 0 1 ") + pair(right), pen);
  reach(right + Point{0, depth});
}

void Canvas::curve(Point from, Point pull, Point to, const Pen &pen) {
  stroke("M" + pair(from) + "Q" + pair(pull) + " " + pair(to), pen);
}

void Canvas::arrow_head(Point from, Point tip, const Pen &pen) {
  const Point back = (from - tip) * (8 / std::hypot(from.x - tip.x, from.y - tip.y));
  const Point side = Point{back.y, -back.x} * 0.42;
  strokes_ += "<path d=\"M" + pair(tip) + "L" + pair(tip + back + side) + "L" +
              pair(tip + back - side) + "Z\" fill=\"" + std::string(pen.colour) + "\"/>\n";
}

void Canvas::box(Point centre, Point size, std::string_view fill, const std::string &label) {
  constexpr double letters = 11;
  const Point first = centre - size * 0.5;
  shapes_ += "<rect" + attribute("x", first.x) + attribute("y", first.y) +
             attribute("width", size.x) + attribute("height", size.y) + " rx=\"4\"" + painted(fill);
  reach(first + size);
  text(centre, shortened(label, static_cast<size_t>(size.x / letters / letter_width)), letters);
}

void Canvas::disc(Point centre, double radius, std::string_view fill, const std::string &label) {
  shapes_ += "<circle" + attribute("cx", centre.x) + attribute("cy", centre.y) +
             attribute("r", radius) + painted(fill);
  reach(centre + Point{radius, radius});
  text(centre, label, 11);
}

void Canvas::text(Point at, const std::string &words, double size, Anchor anchor) {
  const bool centred = anchor == Anchor::middle;
  texts_ += "<text" + attribute("x", at.x) + attribute("y", at.y + size * 0.36) +
            attribute("font-size", size) + (centred ? " text-anchor=\"middle\">" : ">") +
            escaped(words) + "</text>\n";
  const double length = static_cast<double>(words.size()) * size * letter_width;
  reach(at + Point{centred ? length / 2 : length, size / 2});
}

std::string Canvas::svg() const {
  const Point size = corner_ + Point{20, 20};
  return "<svg xmlns=\"http://www.w3.org/2000/svg\"" + attribute("width", size.x) +
         attribute("height", size.y) + " viewBox=\"0 0 " + pair(size) +
         "\" font-family=\"sans-serif\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n" +
         strokes_ + shapes_ + texts_ + "</svg>\n";
}

} // namespace info
