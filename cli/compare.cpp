// opdock compare.
#include <fmt/format.h>

#include <cstdio>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "speed/comparison.hpp"

namespace opdock::cli {
namespace {

using host::Json;

std::string duration_text(double seconds) {
  if (seconds < 1e-6) return fmt::format("{:5.0f} ns", 1e9 * seconds);
  const bool is_short = seconds < 1e-3;
  const double number = seconds * (is_short ? 1e6 : 1e3);
  return fmt::format("{:5.{}f} {}", number, number < 10 ? 2 : (number < 100 ? 1 : 0),
                     is_short ? "us" : "ms");
}

void print_comparison(const speed::Comparison& comparison) {
  print_line("\n  " + comparison.name);
  std::string shown;
  for (const speed::Measurement& m : comparison.measurements) {
    const std::string plans = concat(
        "    mine:    ", m.steps,
        "\n    default: ", m.baseline_steps.empty() ? "nothing else runs it" : m.baseline_steps);
    if (std::exchange(shown, plans) != plans) print_line(plans);
    std::string line = "    " + duration_text(m.timing.seconds.median);
    if (m.timing.speedup && m.timing.baseline_seconds) {
      const speed::Spread& ratio = *m.timing.speedup;
      line += fmt::format(" against {}  {:6.2f}x {:<17} {:<7}",
                          duration_text(m.timing.baseline_seconds->median), ratio.median,
                          fmt::format("({:.2f} to {:.2f})", ratio.low, ratio.high),
                          speed::verdict_on(ratio));
    }
    print_line(concat(line, "  ", m.inputs));
  }
  std::fflush(stdout);
}

Json spread_json(const std::optional<speed::Spread>& spread, double unit) {
  if (!spread) return {};
  return Json::object({{"median", unit * spread->median},
                       {"low", unit * spread->low},
                       {"high", unit * spread->high}});
}

Json measurement_json(const speed::Comparison& comparison, const speed::Measurement& m) {
  const speed::Timing& timing = m.timing;
  return Json::object(
      {{"contest", comparison.contest},
       {"case", comparison.name},
       {"inputs", m.inputs},
       {"elements", m.elements},
       {"steps", m.steps},
       {"default_steps", timing.speedup ? Json(m.baseline_steps) : Json()},
       {"ms", spread_json(timing.seconds, 1e3)},
       {"default_ms", spread_json(timing.baseline_seconds, 1e3)},
       {"speedup", spread_json(timing.speedup, 1)},
       {"verdict", timing.speedup ? Json(speed::verdict_on(*timing.speedup)) : Json()},
       {"rounds", timing.rounds}});
}

}  // namespace

int compare_plugins(const Arguments& arguments) {
  const auto host = make_host(arguments);
  const speed::Options options{plan_options(arguments),   arguments.plugins,
                               arguments.cases,           arguments.filters,
                               arguments.elements,        arguments.seconds_for_each,
                               arguments.constant_weights};
  Json::Array rows;
  std::string contest;
  const std::vector<std::string> omissions =
      speed::compare(*host, options, [&](const speed::Comparison& comparison) {
        const bool is_first = rows.empty();
        for (const speed::Measurement& m : comparison.measurements)
          rows.push_back(measurement_json(comparison, m));
        if (arguments.json) return;
        if (std::exchange(contest, comparison.contest) != comparison.contest)
          print_line(concat(is_first ? "" : "\n", contest));
        print_comparison(comparison);
      });
  require(!rows.empty(), "nothing was timed: no case reaches a kernel or a rewrite of the plugin",
          omissions.empty() ? "" : "\n  ", host::joined(omissions, "\n  "));
  const int threads = host->pool().size();
  if (arguments.json) {
    print_json(Json::object({{"threads", threads},
                             {"rows", std::move(rows)},
                             {"not_timed", Json::Array(omissions.begin(), omissions.end())}}));
    return 0;
  }
  print_line("");
  for (const std::string& omission : omissions) print_line("not timed: " + omission);
  print_line(concat("On ", threads,
                    " thread(s). A ratio is the default's time over the plugin's; "
                    "80% of the rounds lie in its range."));
  return 0;
}

}  // namespace opdock::cli
