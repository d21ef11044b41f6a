// A minimal SVG canvas, which grows to fit what is drawn on it.
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

namespace rf::cli {

struct Point {
  double x = 0;
  double y = 0;
};

struct Pen {
  const char* colour;
  double width = 1.5;
};

class Svg {
 public:
  void line(Point from, Point to, Pen pen);
  /// Stops `gap` short of `to`.
  void arrow(Point from, Point to, double gap, Pen pen);
  /// Hangs `depth` below two points of the same height.
  void arc(Point from, Point to, double depth, Pen pen);
  /// These two hold a label, and show `tip` under the pointer.
  void box(Point centre, double width, const char* fill, std::string_view label,
           std::string_view tip = {});
  void disc(Point centre, double radius, const char* fill, std::string_view label,
            std::string_view tip = {});
  void heading(Point start, std::string_view words);
  void caption(Point start, std::string_view words, const char* colour = "#555");

  void write(std::ostream& out) const;

 private:
  void reach(Point point);
  void shape(Point centre, const std::string& element, std::string_view label,
             std::string_view tip);

  std::string strokes_;  // drawn first, so that shapes cover their ends
  std::string shapes_;
  Point extent_;
};

}  // namespace rf::cli
