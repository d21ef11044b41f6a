#include "svg.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "base/text.hpp"

namespace rf::cli {
namespace {

constexpr double kBorder = 20;
constexpr double kBoxHeight = 24;
constexpr double kLetterWidth = 7;  // a generous guess, since the viewer picks the font

std::string escape_xml(std::string_view words) {
  std::string escaped;
  for (const char c : words) {
    escaped += c == '<' || c == '>' || c == '&' ? text("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

std::string at(Point point) { return text("{:.1f},{:.1f}", point.x, point.y); }

std::string stroke(const std::string& path, Pen pen) {
  return text("<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"{:.1f}\"/>\n", path,
              pen.colour, pen.width);
}

}  // namespace

void Svg::reach(Point point) {
  extent_ = {std::max(extent_.x, point.x), std::max(extent_.y, point.y)};
}

void Svg::line(Point from, Point to, Pen pen) {
  strokes_ += stroke(text("M{} L{}", at(from), at(to)), pen);
}

void Svg::arrow(Point from, Point to, double gap, Pen pen) {
  const double angle = std::atan2(to.y - from.y, to.x - from.x);
  const auto back = [&](Point start, double length, double turn) {
    return Point{start.x - (length * std::cos(angle + turn)),
                 start.y - (length * std::sin(angle + turn))};
  };
  const Point tip = back(to, gap, 0);
  line(from, back(tip, 5, 0), pen);
  strokes_ += text("<polygon points=\"{} {} {}\" fill=\"{}\"/>\n", at(tip), at(back(tip, 9, 0.4)),
                   at(back(tip, 9, -0.4)), pen.colour);
}

void Svg::arc(Point from, Point to, double depth, Pen pen) {
  const Point control{(from.x + to.x) / 2, from.y + (2 * depth)};
  strokes_ += stroke(text("M{} Q{} {}", at(from), at(control), at(to)), pen);
  reach({control.x, from.y + depth});
}

void Svg::shape(Point centre, const std::string& element, std::string_view label,
                std::string_view tip) {
  shapes_ += text("<g>{}{}<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"middle\">{}</text></g>\n",
                  tip.empty() ? "" : text("<title>{}</title>", escape_xml(tip)), element, centre.x,
                  centre.y + 4, escape_xml(label));
}

void Svg::box(Point centre, double width, const char* fill, std::string_view label,
              std::string_view tip) {
  shape(centre,
        text(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{}" rx="4" fill="{}" )"
             R"(stroke="#444"/>)",
             centre.x - (width / 2), centre.y - (kBoxHeight / 2), width, kBoxHeight, fill),
        label, tip);
  reach({centre.x + (width / 2), centre.y + (kBoxHeight / 2)});
}

void Svg::disc(Point centre, double radius, const char* fill, std::string_view label,
               std::string_view tip) {
  shape(centre,
        text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" stroke="#444"/>)", centre.x,
             centre.y, radius, fill),
        label, tip);
  reach({centre.x + radius, centre.y + radius});
}

void Svg::heading(Point start, std::string_view words) {
  shapes_ +=
      text("<text x=\"{:.1f}\" y=\"{:.1f}\" font-size=\"15\" font-weight=\"bold\">{}</text>\n",
           start.x, start.y, escape_xml(words));
  reach({start.x + (1.4 * kLetterWidth * static_cast<double>(words.size())), start.y});
}

void Svg::caption(Point start, std::string_view words, const char* colour) {
  shapes_ += text("<text x=\"{:.1f}\" y=\"{:.1f}\" fill=\"{}\">{}</text>\n", start.x, start.y,
                  colour, escape_xml(words));
  reach({start.x + (kLetterWidth * static_cast<double>(words.size())), start.y});
}

void Svg::write(std::ostream& out) const {
  out << text(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" "
      "viewBox=\"0 0 {0:.0f} {1:.0f}\" font-family=\"sans-serif\" font-size=\"12\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{2}{3}</svg>\n",
      extent_.x + kBorder, extent_.y + kBorder, strokes_, shapes_);
}

}  // namespace rf::cli
