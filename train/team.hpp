// How several trainers share one job.
#pragma once

#include <functional>

#include "train/data/batch_stream.hpp"
#include "train/optimizer.hpp"
#include "train/run/replica.hpp"

namespace opdock::train {

struct Course;

// The job's batches from that step, counted from 0, to the end of its epoch.
using BatchSource = std::function<std::unique_ptr<BatchStream>(int64_t step)>;

// Each member, a process or a thread, calls run_job with a Team of its own, and gets the same calls
// in the same order. This base class trains alone.
class Team {
 public:
  virtual ~Team() = default;

  // The member's slice of each batch.
  virtual Shard shard() const { return {}; }
  // Only the first member evaluates, reports, and reads and writes files.
  virtual bool is_first() const { return shard().index == 0; }

  // The net that a step runs. It may add to the init net.
  virtual host::Net arrange(Model& /*model*/, const TrainingStep& step) { return step.whole(); }
  // After the init net has run: adds what that net reads beside the batch and the state.
  virtual void equip(Replica& /*replica*/) {}
  // For a team that may have to train batches again.
  virtual void lend_batches(const BatchSource& /*source*/) {}
  // What the job is, and how many steps it has in all. No file has been touched yet.
  virtual void expect(const Course& /*course*/, int64_t /*steps*/) {}
  // After that, once the first member has loaded its checkpoint. The others are to
  // get its replica's state(), and its `position`, which is empty unless it resumes.
  virtual void start(Replica& /*replica*/, std::string& /*position*/) {}
  // Returns what is to be reported, which is usually the sum over all members.
  virtual Tally step(Replica& replica, const Batch& batch) {
    replica.feed(batch.examples);
    return replica.train();
  }
  // After each step. Whether any member has been asked to stop.
  virtual bool agree_to_stop(bool is_asked) { return is_asked; }
  // Whether the first member may end the job for all by asking to stop.
  virtual bool can_stop_early() const { return true; }
  // After the job's last step. False if it has been stopped before the others had finished.
  virtual bool finish(Replica& /*replica*/) { return true; }
  // Before an evaluation, a checkpoint or the export: the first replica is to be up to date.
  virtual void settle(Replica& /*replica*/) {}
  // For a checkpoint's position: it names the state that the team keeps elsewhere. 0 is none.
  virtual uint64_t outside_state() { return 0; }
  // Likewise: of that many of the last steps, the weights may lack some, as others lag behind.
  virtual int64_t steps_in_doubt() { return 0; }
  // The same, of the checkpoint that the first member has loaded.
  virtual void doubt(int64_t steps) {
    require(steps == 0,
            "it lacks batches that other worker groups had not reached: resume it with --cluster");
  }
};

}  // namespace opdock::train
