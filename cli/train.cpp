// opdock train.
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "host/core/text.hpp"
#include "train/trainer.hpp"

namespace opdock::cli {
namespace {

using host::Json;

// On standard error. A terminal sees it grow; a log gets one line for each epoch.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_line_open_) std::fputc('\n', stderr);
  }

  void show(const train::Progress& p) {
    constexpr int64_t kWidth = 20;
    constexpr double kSecondsBetweenFrames = 0.05;
    if (!p.is_evaluated && (!is_terminal_ || p.seconds < next_frame_)) return;
    next_frame_ = p.is_evaluated ? 0 : p.seconds + kSecondsBetweenFrames;
    std::string line = fmt::format("epoch {}/{} [{:.<{}}] loss {:.4f} {:7.0f}/s {:5.1f} s", p.epoch,
                                   p.epochs, std::string(kWidth * p.step / p.steps, '#'), kWidth,
                                   p.loss, p.examples_per_second, p.seconds);
    if (p.test_accuracy) line += fmt::format("  test {:.2f}%", 100 * *p.test_accuracy);
    is_line_open_ = !p.is_evaluated;
    std::fputs(concat(is_terminal_ ? "\r\033[K" : "", line, is_line_open_ ? "" : "\n").c_str(),
               stderr);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_line_open_ = false;
  double next_frame_ = 0;
};

Json or_null(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

}  // namespace

int train_job(const Arguments& arguments) {
  const auto host = make_host(arguments);
  const train::Job job = train::read_job(arguments.job, host->registry());
  const std::string folder =
      arguments.output_dir.empty() ? "out/" + job.name : arguments.output_dir;
  ProgressBar bar;
  const train::TrainOptions options{folder, plan_options(arguments),
                                    [&](const train::Progress& p) { bar.show(p); }};
  const train::TrainResult result = host::located(
      [&] { return arguments.job; }, [&] { return train::run_job(*host, job, options); });

  const train::Progress& last = result.epochs.back();
  if (!arguments.json) {
    if (last.test_accuracy) {
      print_line(fmt::format("test accuracy {:.2f}%", 100 * *last.test_accuracy));
    }
    print_line(fmt::format("trained {} parameters in {:.1f} s", result.parameter_count,
                           result.train_seconds));
    print_line(concat("exported init_net.pb, predict_net.pb and sample/ to ", folder));
    return 0;
  }
  Json::Array epochs;
  for (const train::Progress& epoch : result.epochs) {
    epochs.push_back(Json::object({{"loss", epoch.loss},
                                   {"test_accuracy", or_null(epoch.test_accuracy)},
                                   {"seconds", epoch.seconds}}));
  }
  print_json(Json::object({{"test_accuracy", or_null(last.test_accuracy)},
                           {"train_seconds", result.train_seconds},
                           {"loss", last.loss},
                           {"parameters", result.parameter_count},
                           {"output_dir", folder},
                           {"epochs", epochs}}));
  return 0;
}

}  // namespace opdock::cli
