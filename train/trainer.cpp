#include "train/trainer.hpp"

#include <xxhash.h>

#include <cmath>

#include "host/core/text.hpp"
#include "opdock/random.hpp"
#include "train/export.hpp"
#include "train/prepared_job.hpp"
#include "train/run/evaluation.hpp"
#include "train/run/metrics_log.hpp"
#include "train/run/optimizer_state.hpp"
#include "train/run/output_folder.hpp"
#include "train/run/warm_start.hpp"

namespace opdock::train {
namespace {

uint64_t checksum_of(const host::Net& net) {
  std::string text;
  for (const host::Operator& op : net.operators)
    text += concat(op.type, "(", host::joined(op.inputs), ")");
  return XXH3_64bits(text.data(), text.size());
}

bool is_multiple(int64_t number, int64_t every) { return every > 0 && number % every == 0; }

// What has happened since the last report.
struct Interval {
  Tally tally;
  int64_t examples = 0;
  double seconds = 0;
};

struct StepFacts {
  int64_t examples;
  double fetching;  // seconds
  double stepping = 0;
  StageTimes times;
};

class Trainer {
 public:
  Trainer(host::Host& host, const Job& job, const TrainOptions& options)
      : host_(host),
        job_(job),
        options_(options),
        team_(options.team != nullptr ? *options.team : alone_),
        prepared_(host, job, options.plan, team_),
        selection_(job.validation.value_or(ValidationPolicy()), model_) {
    require(!job.validation || data_.validation != nullptr,
            "the job has settings for validation, but its 'data' has no 'validation'");
    require(!job.validation || job.validation->patience == 0 || team_.can_stop_early(),
            "a job on a parameter server cannot stop early, so it takes no 'patience'");
    make_replica();
    // What would fail after an epoch fails now, before any file is touched.
    replica_->plan();
    start();
  }

  TrainResult run() {
    // The members of a team learn of an early stop in their next steps.
    const auto goes_on = [&] { return !has_run_out() || team_.shard().count > 1; };
    while (position_.epoch <= job_.schedule.epochs && goes_on() && train_epoch()) finish_epoch();
    result_.has_stopped_early = has_run_out() && position_.epoch <= job_.schedule.epochs;
    result_.is_stopped = result_.is_stopped && !result_.has_stopped_early;
    team_.settle(*replica_);
    if (team_.is_first()) {
      const bool keeps_place = result_.has_stopped_early && job_.checkpoints.every_epochs > 0;
      if (result_.is_stopped || keeps_place) save();
      log_->write_page();
      if (!result_.is_stopped) export_best();
    }
    for (const Parameter& parameter : model_.parameters)
      result_.parameter_count += parameter.shape.count();
    result_.epochs = position_.history;
    result_.train_seconds = position_.train_seconds + position_.seconds;
    return result_;
  }

 private:
  void make_replica() {
    replica_.reset();
    replica_ = prepared_.make_replica();
    position_ = {.course = {job_.seed, job_.schedule.batch_size,
                            job_.shuffles ? job_.window_bytes : 0, data_.train->checksum(),
                            checksum_of(model_.predict) + model_.pretrained_checksum()}};
  }

  void start_from_earlier_model() {
    if (job_.start_from.empty()) return;
    host::located([&] { return "cannot start from " + job_.start_from; },
                  [&] { warm_start(*replica_, job_.start_from, optimizer_); });
  }

  void start() {
    team_.lend_batches([this](int64_t step) {
      return std::make_unique<BatchStream>(
          data_.schema, *data_.train,
          stream_options(step / steps_per_epoch_ + 1,
                         step % steps_per_epoch_ * job_.schedule.batch_size));
    });
    team_.expect(position_.course, steps_per_epoch_ * job_.schedule.epochs);
    std::string resumed;
    if (team_.is_first()) {
      for (const std::string& warning : data_.warnings) host_.log(OPD_LOG_WARNING, warning);
      warn_of_tiny_batch();
      folder_ = std::make_unique<OutputFolder>(host_, options_.output_folder,
                                               export_files(data_, model_));
      if (options_.resumes) resumed = load_checkpoint();
      if (resumed.empty()) {
        start_from_earlier_model();
        folder_->start_anew(options_.discards);
      } else {
        folder_->drop_best_after(position_.step);
      }
      log_ =
          std::make_unique<MetricsLog>(folder_->path(), job_.model.name, position_.metrics_bytes);
    }
    std::string position = resumed.empty() ? "" : position_.text();
    team_.start(*replica_, position);
    if (!position.empty()) go_to(position);
    if (options_.on_start) options_.on_start(resumed);
    if (resumed.empty() && !job_.start_from.empty()) validate_earlier_model();
  }

  // A bad day's data is not to replace a better model.
  void validate_earlier_model() {
    Report report{.epoch = 1};
    if (!validate(report)) return;
    publish(report);
    save_best();
  }

  void export_best() {
    if (data_.validation != nullptr) result_.best = position_.best;
    const bool is_last = !result_.best || result_.best->step == position_.step;
    if (!is_last) {
      const std::string path = folder_->best_path(result_.best->step);
      host::located([&] { return "cannot read the best model, " + path; },
                    [&] {
                      restore(host_, read_checkpoint(host_, host::map_file(path)),
                              replica_->state(), replica_->workspace());
                    });
    }
    if (is_last && position_.examples == 0) {
      result_.test = position_.history.back().test;
    } else if (data_.test != nullptr) {
      result_.test = evaluate_on(*data_.test);
    }
    folder_->replace_export([&](const std::string& draft) {
      result_.has_two_nets = export_model(*replica_, data_, draft);
    });
  }

  void warn_of_tiny_batch() {
    const int64_t last = data_.train->size() % job_.schedule.batch_size;
    if (last == 0 || last > job_.schedule.batch_size / 16 ||
        std::ranges::count(model_.forward.operators, "SpatialBN", &host::Operator::type) == 0)
      return;
    host_.log(OPD_LOG_WARNING,
              concat("each epoch ends with a batch of only ", last,
                     ", which unsettles SpatialBN's running statistics; try another batch size"));
  }

  void go_to(const std::string& position) {
    position_ = Position::from(position, position_.course);
    require(position_.epoch - (position_.examples == 0 ? 1 : 0) <= job_.schedule.epochs,
            "it is past the job's ", job_.schedule.epochs, " epochs");
    replica_->training_runs() = position_.training_runs;
    replica_->evaluation_runs() = position_.evaluation_runs;
  }

  // Returns its path, if there is one.
  std::string load_checkpoint() {
    std::optional<std::pair<std::string, Checkpoint>> newest = folder_->load();
    if (!newest) return "";
    auto& [path, checkpoint] = *newest;
    host::located([&] { return "cannot resume from " + path; },
                  [&] {
                    go_to(checkpoint.note);
                    team_.doubt(position_.steps_in_doubt);
                    require_same_optimizer(host_, checkpoint, job_);
                    restore(host_, std::move(checkpoint), replica_->state(), replica_->workspace());
                  });
    return path;
  }

  void write_state(const std::string& path) {
    position_.metrics_bytes = log_->size();
    position_.training_runs = replica_->training_runs();
    position_.evaluation_runs = replica_->evaluation_runs();
    position_.outside_state = team_.outside_state();
    position_.steps_in_doubt = team_.steps_in_doubt();
    write_checkpoint(host_, replica_->workspace(), replica_->state(), position_.text(), path,
                     optimizer_);
  }

  void save() {
    result_.checkpoint = folder_->save(position_.step, job_.checkpoints.keep,
                                       [&](const std::string& path) { write_state(path); });
  }

  void save_best() {
    folder_->save_best(position_.step, [&](const std::string& path) { write_state(path); });
  }

  // The rest of the current epoch.
  StreamOptions stream_options() const {
    return stream_options(position_.epoch, position_.examples);
  }

  StreamOptions stream_options(int64_t epoch, int64_t first_example) const {
    const uint64_t seed = RandomStream(job_.seed).word(epoch);
    return {job_.schedule.batch_size,
            job_.shuffles ? std::optional(seed) : std::nullopt,
            job_.window_bytes,
            job_.workers,
            first_example,
            team_.shard(),
            prepared_.train_cache.get()};
  }

  // False if it has been stopped.
  bool train_epoch() {
    Stopwatch watch;
    BatchStream stream(data_.schema, *data_.train, stream_options());
    Interval interval;
    const bool overlaps = &team_ == &alone_ && replica_->can_overlap();
    std::optional<StepFacts> under_way;
    while (const Batch* batch = stream.next()) {
      StepFacts facts{batch->whole_size, watch.lap()};
      const int64_t step = position_.step + (under_way ? 2 : 1);
      const bool validates =
          !batch->is_last && job_.validation && is_multiple(step, job_.validation->every_steps);
      const bool saves = is_multiple(step, job_.checkpoints.every_steps);
      Tally tally;
      if (overlaps) {
        replica_->feed(batch->examples);
        replica_->begin_step();
        if (under_way) {
          count_step(*std::exchange(under_way, {}), replica_->end_step(), interval);
          report_step(interval, false);
        }
        if (!batch->is_last && !validates && !saves && !is_asked_to_stop()) {
          facts.stepping = watch.lap();
          facts.times = stream.take_times();
          under_way = facts;
          continue;
        }
        tally = replica_->end_step();
      } else {
        tally = team_.step(*replica_, *batch);
      }
      facts.stepping = watch.lap();
      facts.times = stream.take_times();
      count_step(facts, tally, interval);
      if (validates) team_.settle(*replica_);
      if (team_.is_first()) report_step(interval, validates);
      if (validates) watch.lap();
      result_.is_stopped = team_.agree_to_stop(is_asked_to_stop());
      if (result_.is_stopped) return false;
      if (saves) {
        team_.settle(*replica_);
        if (team_.is_first()) save();
        watch.lap();
      }
    }
    if (position_.epoch < job_.schedule.epochs) return true;
    result_.is_stopped = !team_.finish(*replica_);
    position_.seconds += watch.lap();
    return !result_.is_stopped;
  }

  bool is_asked_to_stop() const {
    return has_run_out() || (options_.stop != nullptr && *options_.stop);
  }

  void count_step(const StepFacts& step, const Tally& tally, Interval& interval) {
    if (!std::isfinite(tally.loss)) explain_loss(tally.loss);
    note_times(step.times, step.stepping);
    ++position_.step;
    position_.examples += step.examples;
    position_.tally += tally;
    position_.seconds += step.fetching + step.stepping;
    interval.tally += tally;
    interval.examples += step.examples;
    interval.seconds += step.fetching + step.stepping;
  }

  void note_times(StageTimes times, double stepping) {
    const double feeding = replica_->take_feed_seconds();
    times[Stage::copy] += feeding;
    times[Stage::compute] = stepping - feeding;
    result_.stage_times += times;
    ++result_.steps;
  }

  Report report_of(const Interval& interval) const {
    const double share =
        static_cast<double>(position_.examples) / static_cast<double>(data_.train->size());
    return {.epoch = position_.epoch,
            .step = position_.step,
            .epochs_done = static_cast<double>(position_.epoch - 1) + share,
            .train = Metrics::of(interval.tally, data_.schema.task),
            .seconds = interval.seconds,
            .examples_per_second = static_cast<double>(interval.examples) / interval.seconds};
  }

  void publish(const Report& report) {
    log_->add(report);
    if (options_.on_report) options_.on_report(report);
  }

  void report_step(Interval& interval, bool validates) {
    constexpr int64_t kReportsInEpoch = 20;
    constexpr int64_t kLeastSteps = 10;
    const int64_t step = ceil_div(position_.examples, job_.schedule.batch_size);
    if (options_.on_step) {
      options_.on_step({position_.epoch, job_.schedule.epochs, step, steps_per_epoch_,
                        position_.tally.loss / position_.tally.weight, position_.seconds,
                        static_cast<double>(position_.examples) / position_.seconds});
    }
    const auto [steps, seconds] = options_.report_interval;
    bool is_due = step % std::max(steps_per_epoch_ / kReportsInEpoch, kLeastSteps) == 0;
    if (steps > 0) is_due = position_.step % steps == 0;
    if (seconds > 0) is_due = interval.seconds >= seconds;
    if (!is_due && !validates) return;
    Report report = report_of(std::exchange(interval, {}));
    const bool is_best = validates && validate(report);
    publish(report);
    if (is_best) save_best();
  }

  void finish_epoch() {
    data_.train->require_unchanged();
    team_.settle(*replica_);
    Report report = report_of({position_.tally, position_.examples, position_.seconds});
    report.ends_epoch = true;
    if (team_.is_first() && data_.test != nullptr) report.test = evaluate_on(*data_.test);
    const bool is_best = validate(report);
    const int64_t every = job_.checkpoints.every_epochs;
    const bool saves =
        every > 0 && (position_.epoch % every == 0 || position_.epoch == job_.schedule.epochs);
    position_.finish_epoch(report);
    if (!team_.is_first()) return;
    publish(report);
    if (is_best) save_best();
    if (saves) save();
    log_->refresh_page();
  }

  Metrics evaluate_on(const Dataset& set, PartCache* cache = nullptr) {
    return evaluate(*replica_, set, cache, ceil_div(job_.schedule.batch_size, model_.parts),
                    job_.workers);
  }

  bool has_run_out() const { return selection_.has_run_out(position_); }

  // Returns whether this is the best model so far.
  bool validate(Report& report) {
    if (!team_.is_first() || data_.validation == nullptr || has_run_out()) return false;
    report.validation = evaluate_on(*data_.validation, prepared_.validation_cache.get());
    selection_.judge(report, position_);
    return report.is_best;
  }

  [[noreturn]] void explain_loss(double loss) {
    const std::string what =
        concat("the loss is ", std::isnan(loss) ? "NaN" : "infinite", " at step ",
               position_.examples / job_.schedule.batch_size + 1, " of epoch ", position_.epoch);
    if (team_.is_first()) log_->write_page();
    if (&team_ != &alone_) {
      fail(what,
           "; try a lower rate. Training on one device alone names the operator that causes it");
    }
    host_.log(OPD_LOG_WARNING,
              what + "; repeating the steps since the last checkpoint to find the cause");
    const std::optional<std::string> cause = replay_until(position_.step);
    fail(what, cause ? ". The first NaN or infinity comes from " + *cause : "",
         "; try a lower rate, or the optimizer's 'clip_norm'");
  }

  // The failed step has spoiled the parameters, and the one before it may be the cause.
  std::optional<std::string> replay_until(int64_t failed_step) {
    make_replica();
    if (load_checkpoint().empty()) start_from_earlier_model();
    for (; position_.step <= failed_step; ++position_.epoch, position_.examples = 0) {
      BatchStream stream(data_.schema, *data_.train, stream_options());
      for (const Batch* batch = nullptr;
           position_.step <= failed_step && (batch = stream.next()) != nullptr; ++position_.step) {
        if (options_.stop != nullptr && *options_.stop) return std::nullopt;
        replica_->feed(batch->examples);
        if (position_.step + 1 < failed_step) {
          replica_->train();
        } else if (const std::optional<std::string> cause = replica_->train_and_inspect()) {
          return concat(*cause, position_.step < failed_step ? ", one step earlier" : "");
        }
      }
    }
    return std::nullopt;
  }

  host::Host& host_;
  const Job& job_;
  const TrainOptions& options_;
  Team alone_;
  Team& team_;
  PreparedJob prepared_;
  const TrainingData& data_ = prepared_.data;
  const Model& model_ = prepared_.model;
  const int64_t steps_per_epoch_ = prepared_.steps_per_epoch;
  const std::string optimizer_ = optimizer_types(job_.optimizer, job_.model);
  Selection selection_;
  std::unique_ptr<Replica> replica_;
  Position position_;
  TrainResult result_;
  // The first member's.
  std::unique_ptr<OutputFolder> folder_;
  std::unique_ptr<MetricsLog> log_;
};

}  // namespace

TrainResult run_job(host::Host& host, const Job& job, const TrainOptions& options) {
  return Trainer(host, job, options).run();
}

}  // namespace opdock::train
