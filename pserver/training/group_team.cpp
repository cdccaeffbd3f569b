#include "pserver/training/group_team.hpp"

#include <xxhash.h>

#include "train/parallel/recipe.hpp"

namespace opdock::pserver {
namespace {

int64_t& iteration_of(train::Replica& replica) {
  return *replica.workspace().at(train::kIterationBlob).edit().data<int64_t>();
}

std::string description_of(const std::vector<ParameterSpec>& specs, size_t at) {
  if (at == specs.size()) return "no further parameter";
  const ParameterSpec& p = specs[at];
  return concat("'", p.name, "' ", p.shape, " with the optimizer ", p.optimizer,
                " and the multipliers ", p.rate_multiplier, " and ", p.decay_multiplier);
}

// The name of the first part in which they differ.
std::string_view difference_between(std::string_view recipe, std::string_view other) {
  const std::string_view line = train::first_differing_line(recipe, other);
  return line.substr(0, line.find('\t'));
}

constexpr const char* kStartAfresh = "start the servers afresh, without their checkpoints";

}  // namespace

GroupTeam::GroupTeam(const train::Job& job, const train::TrainOptions& options,
                     const Cluster& cluster, int group)
    : job_(job),
      options_(options),
      group_(group),
      client_(grpc_transport(), cluster, group),
      roster_(grpc_transport(), cluster, group) {}

host::Net GroupTeam::arrange(train::Model& model, const train::TrainingStep& step) {
  whole_model_ = &model;
  return model_.emplace(model, step, job_).step;
}

void GroupTeam::expect(const train::Course& course, int64_t steps) {
  course_ = course;
  steps_ = steps;
  std::vector<train::RecipePart> parts = train::recipe_of(job_, *whole_model_, course);
  const Cluster& cluster = client_.cluster();
  parts.emplace_back("cluster file", concat(cluster.worker_groups, " ", cluster.warmup_steps));
  for (const auto& [name, text] : parts) {
    recipe_ += concat(name, "\t", XXH3_64bits(text.data(), text.size()), "\n");
  }
}

uint64_t GroupTeam::term_in(const std::string& position) const {
  return position.empty() ? 0 : train::Position::from(position, course_).outside_state;
}

void GroupTeam::start(train::Replica& replica, std::string& position) {
  host::PlanOptions plan = options_.plan;
  plan.seed = job_.seed;
  plan.device.clear();  // the nets have it
  workers_.emplace(replica, *model_, client_.cluster().workers_per_group, plan);
  for (const SharedParameter& shared : model_->parameters) {
    weights_.emplace_back(replica, shared, static_cast<int>(weights_.size()), plan);
  }

  step_ = iteration_of(replica);
  // Restarted servers have forgotten the groups' steps, but not their own.
  const int64_t counted = position.empty() ? client_.count_steps().value_or(-1) : -1;
  const int64_t taken = std::max<int64_t>(counted, 0);
  first_step_ = roster_.join(step_, recipe_, options_.resumes, counted == 0);
  refuse_rival();
  // Only the first group has the weights of the job's checkpoint, or of an earlier model.
  const bool knows_start = is_first() || (!options_.resumes && job_.start_from.empty());
  if (knows_start) {
    initialize_servers(position.empty() ? train::Position{.course = course_}.text() : position);
  }
  check_servers(position);
  require(options_.resumes || std::max(first_step_, origin_step_ + taken) < steps_,
          "the servers hold a run of this job that has no steps left: ", kStartAfresh,
          ", or pass --resume to go on with that run");
  read_run_note();
  has_nothing_left_ = step_ >= steps_;
  if (knows_start && (first_step_ > step_ || taken > 0)) {
    replica.host().log(OPD_LOG_WARNING,
                       concat("worker group ", group_, " joins at step ", first_step_,
                              ", with the parameters that the servers hold"));
  }
  wait_for(0, client_.cluster().warmup_steps);
}

void GroupTeam::initialize_servers(const std::string& origin) {
  const RunNote note{step_ - doubted_at_start_, client_.cluster().worker_groups, recipe_};
  while (client_.elect()) {
    std::vector<const void*> values;
    values.reserve(weights_.size());
    for (LocalWeights& each : weights_) values.push_back(each.values());
    try {
      return client_.initialize(model_->specs(), values, origin, note.text());
    } catch (const Error& error) {
      if (error.status() != OPD_CANCELLED) throw;
    }
  }
}

// The servers' origin is the position at which they were initialised.
void GroupTeam::check_servers(const std::string& position) {
  const std::vector<ParameterSpec> own = model_->specs();
  const std::vector<ParameterSpec>& held = client_.layout().parameters();
  if (own != held) {
    const size_t at = std::ranges::mismatch(own, held).in1 - own.begin();
    fail("the servers hold another job's parameters: they have ", description_of(held, at),
         ", where this job has ", description_of(own, at));
  }
  try {
    origin_step_ = train::Position::from(client_.origin(), course_).step;
  } catch (const Error&) {
    fail(
        "the servers hold the parameters of a job with another seed, batch size, shuffling, "
        "training data or layers: ",
        kStartAfresh);
  }
  require(position.empty() || term_in(position) == client_.term() || position == client_.origin(),
          "the servers hold the parameters of another run than the checkpoint's: ", kStartAfresh);
}

void GroupTeam::read_run_note() {
  if (client_.run().empty()) {
    // A checkpoint from before the servers kept turns has only a count of its batches.
    run_.first_step = std::min(step_, origin_step_ + client_.count_steps().value_or(0));
    const std::vector<uint64_t> bounds = client_.turns(true).by_any_group.bounds();
    if (!bounds.empty() && bounds.front() < run_.turn_of(run_.first_step)) {
      run_.first_step = static_cast<int64_t>(bounds.front() - run_.turn_of(0));
    }
  } else {
    run_ = RunNote::from(client_.run());
    // Groups that are at work have this recipe, so they were resumed with it.
    require(options_.resumes || run_.recipe == recipe_ || roster_.slowest_step(),
            "the servers hold a run that differs from this job in its ",
            difference_between(recipe_, run_.recipe), ": ", kStartAfresh,
            ", or pass --resume to go on with that run");
  }
  first_in_doubt_ = run_.first_step;
}

void GroupTeam::refuse_rival() {
  if (const std::optional<Roster::Rival> rival = roster_.rival()) {
    fail("worker groups ", group_, " and ", rival->group, " differ in their ",
         difference_between(recipe_, rival->recipe));
  }
}

void GroupTeam::transfer(std::span<const Pulled> weights) {
  const std::vector<Pushed> gradients = std::exchange(gradients_, {});
  client_.transfer(gradients, weights, gradients.empty() ? 0 : workers_->rate(),
                   run_.turn_of(step_of_gradients_));
  for (const Pulled& part : weights) weights_[part.parameter].store();
}

train::Tally GroupTeam::step(train::Replica& replica, const train::Batch& batch) {
  const int64_t step = step_++;
  if (step < first_step_) return last_tally_;
  const bool ends_warmup = is_first() && step > 0 && step == client_.cluster().warmup_steps;
  if (ends_warmup) let_replicas_agree(replica.host());
  roster_.reach(gradients_.empty() ? step : step_of_gradients_);
  if (ends_warmup) roster_.beat();
  refuse_rival();
  if (roster_.owner_of(step) != group_) return last_tally_;
  if (const int64_t due = step % client_.cluster().worker_groups;
      due != group_ && step >= client_.cluster().warmup_steps) {
    const std::string news =
        concat("worker group ", due, " is away, so group ", group_, " takes its turns");
    replica.host().warn_once(news, news);
  }

  if (is_first() && Clock::now() > next_catch_up_) catch_up(replica, step);
  return last_tally_ = train_on(replica, batch, step);
}

train::Tally GroupTeam::train_on(train::Replica& replica, const train::Batch& batch, int64_t step) {
  const Time began = Clock::now();
  workers_->feed(batch.examples);
  std::vector<Pulled> wanted;
  wanted.reserve(weights_.size());
  for (LocalWeights& each : weights_) wanted.push_back(each.room_for(*workers_));
  transfer(wanted);
  // If it has been cut off for that long, the others have taken its turns.
  if (Clock::now() - began > client_.cluster().lease) {
    roster_.beat();
    first_step_ = roster_.furthest_step();
  }
  iteration_of(replica) = step;
  const train::Tally tally = workers_->train();
  gradients_ = workers_->gradients();
  step_of_gradients_ = step;
  return tally;
}

void GroupTeam::wait_for(int group, int64_t step) {
  while (roster_.is_before(group, step) && !is_stopped()) {
    std::this_thread::sleep_for(kPollPause);
    roster_.beat();
  }
}

void GroupTeam::let_replicas_agree(host::Host& host) {
  transfer({});
  try {
    client_.settle();
  } catch (const Unreachable& error) {
    host.log(OPD_LOG_WARNING, concat(error.what(), "; going on with server group 0's parameters"));
  }
}

bool GroupTeam::finish(train::Replica& replica) {
  has_nothing_left_ = false;
  transfer({});
  roster_.reach(step_);
  roster_.leave();
  if (!is_first()) return true;
  for (int group = 1; group < client_.cluster().worker_groups; ++group) wait_for(group, step_);
  return is_complete_ = fetch_complete_weights(replica);
}

void GroupTeam::fetch_weights() {
  std::vector<Pulled> wanted;
  wanted.reserve(weights_.size());
  for (LocalWeights& each : weights_) wanted.push_back(each.room_for_all());
  transfer(wanted);
}

void GroupTeam::settle(train::Replica& replica) {
  // A job that resumes after its last epoch goes straight to the export.
  if (has_nothing_left_) require(finish(replica), "interrupted; --resume goes on");
  if (!is_first()) {
    transfer({});
  } else if (!is_complete_) {
    catch_up(replica, step_);
    fetch_weights();
  }
  iteration_of(replica) = step_;
}

}  // namespace opdock::pserver
