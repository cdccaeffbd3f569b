// The page with a job's curves, in SVG.
#include <algorithm>
#include <cmath>
#include <functional>

#include "host/files/markup.hpp"
#include "train/run/metrics_log.hpp"

namespace opdock::train {
namespace {

constexpr std::string_view kPageStyle =
    "body{font:15px system-ui,sans-serif;margin:2em;color:#1b1f24;background:#fff}"
    "main{display:flex;flex-wrap:wrap;gap:1em 2em}figure{margin:0;width:min(100%,520px)}"
    "figcaption b{margin-right:1em}figcaption span{margin-right:1em}"
    "text{font-size:12px;fill:#57606a}line{stroke:#d8dee4}polyline{fill:none;stroke-width:1.6}"
    ".train{color:#0969da}.test{color:#bc4c00}.validation{color:#1a7f37}"
    "polyline{stroke:currentColor}circle{fill:currentColor}"
    "line.best{stroke:#1a7f37;stroke-dasharray:4 3}";

std::string rounded(double number, int digits) {
  char text[32];
  return {text,
          std::to_chars(text, std::end(text), number, std::chars_format::general, digits).ptr};
}

// A range of round numbers, and where it lies on the page.
struct Axis {
  double low;
  double high;
  double tick = 0;
  double from;
  double to;

  Axis(double least, double most, double start, double end) : from(start), to(end) {
    const double span = std::max({most - least, 1e-3 * std::abs(most), 1e-12}) / 5;
    const double power = std::pow(10, std::floor(std::log10(span)));
    for (const double factor : {10, 5, 2, 1}) tick = factor * power >= span ? factor * power : tick;
    low = std::floor(least / tick) * tick;
    high = std::max(std::ceil(most / tick) * tick, low + tick);
  }

  std::string at(double value) const {
    return rounded(from + (value - low) / (high - low) * (to - from), 5);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; low + i * tick < high + tick / 2; ++i) {
      values.push_back(std::round(low / tick + i) * tick + 0.0);
    }
    return values;
  }
};

struct Curve {
  const char* name;
  std::vector<std::pair<double, double>> points;
};

std::string chart(std::string_view title, const std::vector<Curve>& curves,
                  const std::optional<Report>& best) {
  double last = 0;
  double least = INFINITY;
  double most = -least;
  std::string legend;
  for (const Curve& curve : curves) {
    for (const auto& [x, y] : curve.points) {
      last = std::max(last, x);
      least = std::min(least, y);
      most = std::max(most, y);
    }
    if (curve.points.empty()) continue;
    legend += concat("<span class=", curve.name, ">", curve.name, " ",
                     rounded(curve.points.back().second, 6), "</span>");
  }
  if (legend.empty() || !std::isfinite(most - least)) return "";
  const Axis across(0, last, 62, 505);
  const Axis up(least, most, 250, 12);
  std::string svg;
  for (const double y : up.ticks()) {
    svg += concat("<line x1=62 x2=505 y1=", up.at(y), " y2=", up.at(y),
                  " /><text x=56 dy=4 y=", up.at(y), " text-anchor=end>", rounded(y, 7), "</text>");
  }
  for (const double x : across.ticks()) {
    svg += concat("<text y=268 x=", across.at(x), " text-anchor=middle>", rounded(x, 7), "</text>");
  }
  if (best) {
    const std::string x = across.at(best->epochs_done);
    svg += concat("<line class=best y1=12 y2=250 x1=", x, " x2=", x, " /><text y=9 x=", x,
                  " text-anchor=middle>best</text>");
  }
  for (const Curve& curve : curves) {
    if (curve.points.empty()) continue;
    std::string points;
    std::string dots;
    for (const auto& [x, y] : curve.points) {
      points += concat(across.at(x), ",", up.at(y), " ");
      if (curve.points.size() <= 30)
        dots += concat("<circle r=3 cx=", across.at(x), " cy=", up.at(y), " />");
    }
    svg += concat("<g class=", curve.name, "><polyline points=\"", points, "\"/>", dots, "</g>");
  }
  return concat("<figure><figcaption><b>", title, "</b>", legend,
                "</figcaption><svg viewBox=\"0 0 520 292\" role=img aria-label=\"", title, "\">",
                svg, "<text x=283 y=286 text-anchor=middle>epochs</text></svg></figure>\n");
}

constexpr std::string_view kPageStart =
    "<!doctype html>\n<html lang=en><meta charset=utf-8>"
    "<meta name=viewport content=\"width=device-width\"><title>";

}  // namespace

bool is_curves_page(std::string_view start) { return start.starts_with(kPageStart); }

std::string curves_page(const std::string& title, const std::vector<Report>& reports,
                        const std::optional<Report>& best) {
  // An epoch's mean lags behind the reports within it, so it is drawn only where there are none.
  const bool has_intervals = !std::ranges::all_of(reports, &Report::ends_epoch);
  const auto curve = [&](const char* name, bool is_test, const auto& value_of) {
    Curve result{name};
    for (const Report& report : reports) {
      const std::optional<double> value = value_of(report);
      if (value && std::isfinite(*value) && (is_test || report.ends_epoch != has_intervals)) {
        result.points.emplace_back(report.epochs_done, *value);
      }
    }
    return result;
  };
  const auto metric = [&](std::string_view name, std::optional<double> Metrics::*member) {
    return chart(name,
                 {curve("train", false, [&](const Report& r) { return r.train.*member; }),
                  curve("validation", true, [&](const Report& r) { return r.validation.*member; }),
                  curve("test", true, [&](const Report& r) { return r.test.*member; })},
                 best);
  };
  const std::string name = host::escaped(title);
  const std::string remark =
      best ? concat("<p>The best model on the validation data is that of step ", best->step,
                    ", after ", rounded(best->epochs_done, 3), " epochs.</p>")
           : "";
  return concat(kPageStart, name, "</title><style>", kPageStyle, "</style>\n<h1>", name, "</h1>",
                remark, "<main>\n", metric("Loss", &Metrics::loss), metric("AUC", &Metrics::auc),
                metric("Accuracy", &Metrics::accuracy),
                metric("Root mean squared error", &Metrics::rmse),
                chart("Examples per second",
                      {curve("train", false, std::mem_fn(&Report::examples_per_second))}, {}),
                "</main></html>\n");
}

}  // namespace opdock::train
