// opdock train.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/output.hpp"
#include "cli/pserver.hpp"
#include "cli/setup.hpp"
#include "host/core/text.hpp"
#include "train/parallel/launch.hpp"

namespace opdock::cli {
namespace {

std::atomic<bool> is_interrupted = false;

// The first Ctrl-C or SIGTERM lets the job save a checkpoint. A second one ends it at once.
void catch_interruptions() {
  struct sigaction action {};
  action.sa_handler = [](int) { is_interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

std::string metrics_text(const train::Metrics& metrics) {
  std::string text = fmt::format("loss {:.4f}", metrics.loss.value_or(0));
  if (metrics.accuracy) text += fmt::format("  accuracy {:.2f}%", 100 * *metrics.accuracy);
  if (metrics.rmse) text += fmt::format("  rmse {:.4g}", *metrics.rmse);
  if (metrics.auc) text += fmt::format("  AUC {:.4f}", *metrics.auc);
  return text;
}

// On standard error. A terminal also sees a bar that grows.
class ProgressDisplay {
 public:
  ProgressDisplay(int64_t epochs, bool shows_intervals)
      : epochs_(epochs), shows_intervals_(shows_intervals) {}
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { clear_bar(); }

  void show(const train::Progress& p) {
    constexpr int64_t kWidth = 20;
    constexpr double kSecondsBetweenFrames = 0.05;
    if (!is_terminal_ || p.seconds < next_frame_) return;
    next_frame_ = p.seconds + kSecondsBetweenFrames;
    has_bar_ = true;
    // The cursor goes back, so that a warning overwrites the bar.
    fmt::print(stderr, "\033[Kepoch {}/{} [{:.<{}}] loss {:.4f} {:7.0f}/s {:5.1f} s\r", p.epoch,
               p.epochs, std::string(kWidth * p.step / p.steps, '#'), kWidth, p.loss,
               p.examples_per_second, p.seconds);
  }

  void show(const train::Report& r) {
    if (!r.ends_epoch && !r.validation.loss && !shows_intervals_) return;
    clear_bar();
    next_frame_ = 0;
    std::string line = fmt::format("epoch {}/{}  {}{}  {:.0f} examples/s", r.epoch, epochs_,
                                   r.ends_epoch ? "" : fmt::format("step {}  ", r.step),
                                   metrics_text(r.train), r.examples_per_second);
    if (r.step == 0) line = "the earlier model";
    if (r.ends_epoch) line += fmt::format("  {:.1f} s", r.seconds);
    if (r.validation.loss)
      line += concat("  validation: ", metrics_text(r.validation), r.is_best ? " (best)" : "");
    if (r.test.loss) line += "  test: " + metrics_text(r.test);
    std::fputs((line + "\n").c_str(), stderr);
  }

  void clear_bar() {
    if (std::exchange(has_bar_, false)) std::fputs("\033[K", stderr);
  }

 private:
  int64_t epochs_;
  bool shows_intervals_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool has_bar_ = false;
  double next_frame_ = 0;
};

void print_metrics(const char* data, const train::Metrics& m) {
  if (m.accuracy) print_line(fmt::format("{} accuracy {:.2f}%", data, 100 * *m.accuracy));
  if (m.rmse) print_line(fmt::format("{} rmse {:.4g}", data, *m.rmse));
  if (m.auc) print_line(fmt::format("{} AUC {:.4f}", data, *m.auc));
  if (m.log_loss) print_line(fmt::format("{} log loss {:.4f}", data, *m.log_loss));
  std::vector<std::string> baseline;
  if (m.baseline_accuracy)
    baseline.push_back(fmt::format("accuracy {:.2f}%", 100 * *m.baseline_accuracy));
  if (m.baseline_log_loss) baseline.push_back(fmt::format("log loss {:.4f}", *m.baseline_log_loss));
  if (m.baseline_rmse) baseline.push_back(fmt::format("rmse {:.4g}", *m.baseline_rmse));
  if (!baseline.empty())
    print_line(concat(data, " baseline, without the features: ", host::joined(baseline)));
}

void print_summary(const train::TrainResult& result, const std::string& folder) {
  if (result.best) {
    print_line(fmt::format("{}the best model is that of step {}, after {:.3g} epochs",
                           result.has_stopped_early ? "stopped early; " : "", result.best->step,
                           result.best->epochs_done));
    print_metrics("validation", result.best->validation);
  }
  print_metrics("test", result.test);
  print_line(fmt::format("trained {} parameters in {:.1f} s", result.parameter_count,
                         result.train_seconds));
  if (result.steps > 0) {
    std::vector<std::string> stages;
    stages.reserve(train::kStageNames.size());
    for (size_t i = 0; i < train::kStageNames.size(); ++i) {
      stages.push_back(
          fmt::format("{} {:.3f}", train::kStageNames[i], result.milliseconds_per_step(i)));
    }
    print_line("ms for each batch: " + host::joined(stages));
  }
  print_line(concat("exported the model to ", folder,
                    result.has_two_nets ? "" : ", only as a bundle",
                    "; its curves are in metrics.html"));
}

}  // namespace

int train_job(const Arguments& arguments) {
  const train::Parallelism parallelism{arguments.devices, arguments.hogwild,
                                       static_cast<int64_t>(1e3 * arguments.rank_timeout)};
  Arguments of_each = with_cluster_threads(arguments);
  if (of_each.threads == 0) of_each.threads = train::threads_for_each_trainer(parallelism);
  const train::HostMaker make_own_host = [&] { return make_host(of_each); };
  const auto host = make_own_host();
  const train::Job job =
      train::read_job(arguments.job, host->registry(), {.start_from = arguments.start_from});
  ProgressDisplay display(job.schedule.epochs,
                          arguments.report_steps > 0 || arguments.report_seconds > 0);
  train::TrainOptions options{
      .output_folder =
          arguments.output_dir.empty() ? "out/" + job.model.name : arguments.output_dir,
      .plan = plan_options(arguments),
      .resumes = arguments.resume,
      .discards = arguments.discard,
      .report_interval = {arguments.report_steps, arguments.report_seconds},
      .stop = &is_interrupted,
      .on_start =
          [](const std::string& checkpoint) {
            catch_interruptions();
            if (!checkpoint.empty())
              std::fputs(printable("resuming from " + checkpoint + "\n").c_str(), stderr);
          },
      .on_step = [&](const train::Progress& progress) { display.show(progress); },
      .on_report = [&](const train::Report& report) { display.show(report); }};
  const std::unique_ptr<train::Team> group = join_cluster(*host, job, options, arguments);
  options.team = group.get();
  const std::optional<train::TrainResult> result = host::located(
      [&] { return arguments.job; },
      [&] { return train::launch_job(*host, make_own_host, job, options, parallelism); });
  if (!result || (group && !group->is_first())) return 0;
  display.clear_bar();
  require(!result->is_stopped, "interrupted; --resume goes on from ", result->checkpoint);
  arguments.json ? print_json(result->json(options.output_folder))
                 : print_summary(*result, options.output_folder);
  return 0;
}

}  // namespace opdock::cli
