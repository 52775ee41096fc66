#ifndef SHARDWRIGHT_APP_REPORT_CHART_H_
#define SHARDWRIGHT_APP_REPORT_CHART_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardwright::report {

// Escapes text for an element's content or a quoted attribute.
std::string Escape(std::string_view text);

struct Axis {
  struct Tick {
    double value = 0;
    std::string label;
  };

  // These axes run from 0 to `high`, with ticks at round values.
  static Axis OfSeconds(double high);
  static Axis OfBytes(double high);

  double high = 1;
  std::vector<Tick> ticks;
};

// An SVG chart and its legend. Positions are in the axes' units, `style` is a
// class of the page's style sheet, and all other text is escaped here.
class Chart {
 public:
  using Point = std::pair<double, double>;
  using Points = std::vector<Point>;

  // This is the width of the plotted area, in pixels.
  static constexpr double kWidth = 880;

  Chart(std::string_view title, Axis x, Axis y, double height);

  void Polygon(const Points& points, std::string_view style,
               std::string_view tip);
  void Line(const Points& points, std::string_view style);
  void Box(Point low, Point high, std::string_view style, std::string_view tip);
  void Dot(Point at, std::string_view style, std::string_view tip);
  // Puts the text just above the point, on the side of it that has more room.
  void Label(Point at, std::string_view text);
  void Legend(std::string_view style, std::string_view text);

  std::string ToHtml() const;

 private:
  double X(double x) const { return kWidth * x / x_.high; }
  double Y(double y) const { return height_ * (1 - (y / y_.high)); }
  std::string Path(const Points& points) const;

  std::string title_;
  Axis x_;
  Axis y_;
  double height_;
  std::string shapes_;
  std::string labels_;
  std::string legend_;
};

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_CHART_H_
