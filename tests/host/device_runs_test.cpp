// Runs on a device that fail late, and runs that overlap.
#include "tests/support/delayed_device.hpp"
#include "tests/support/devices.hpp"

namespace opdock::test {
namespace {

// A step that looks up `ids`, draws noise, and updates `w` at a rate that follows the counter.
struct Stepper : DeviceBench {
  explicit Stepper(const char* device = "delayed:0") : DeviceBench("", device) {
    host.add_plugin(delayed_entry);
    feed("w", {1, 2, 3});
    feed<int64_t>("iter", {1}, {0});
    feed_ids(0);
    run(R"(y = Gather(w ids); noise = UniformFill() {"shape": [3]}
           rate = LearningRate(iter) {"base_lr": 0.5, "policy": "exp", "gamma": 0.9}
           w = sgd_update(w noise rate); iter = Iter(iter))",
        {"y"}, options);
  }

  void feed_ids(int32_t id, int64_t count = 1) {
    feed("ids", {count}, std::vector<int32_t>(count, id));
  }
  void queue() {
    session->queue([this] { seen.push_back(session->output("y").elements<float>()[0]); });
  }
  void run_and_note() {
    session->run();
    seen.push_back(session->output("y").elements<float>()[0]);
  }
  int64_t counter() { return workspace.get("iter").elements<int64_t>()[0]; }
  Floats weights() {
    host::Value copy;
    copy.assign(host.allocator(), workspace.get("w"));
    return {copy.elements<float>().begin(), copy.elements<float>().end()};
  }

  Floats seen;
};

}  // namespace

TEST_SUITE_BEGIN("executors");

TEST_CASE("a bad index leaves the counter alone, in direct and in replayed runs") {
  for (const char* device : {"cpu", "delayed:0"}) {
    Stepper s(device);
    for (int64_t step = 1; step < 8; ++step) {
      const Floats before = s.weights();
      s.feed_ids(3);
      CHECK_REFUSED(s.session->run(), "the index 3");
      CHECK(s.counter() == step);
      CHECK(s.weights() == before);
      s.feed_ids(1);
      s.session->run();
    }
  }
}

TEST_CASE("a counter stays in step with an update that precedes the bad index") {
  for (const char* device : {"cpu", "delayed:0"}) {
    Stepper s(device);
    s.feed("w", {1, 2, 3});
    s.run("iter = Iter(iter); w = Add(w w); y = Gather(w ids)", {"y"}, s.options);
    s.feed_ids(3);
    for (int step = 3; step < 8; ++step) {
      CHECK_REFUSED(s.session->run(), "the index 3");
      CHECK(s.counter() == step);
    }
  }
}

TEST_CASE_FIXTURE(Stepper, "a large blob on the CPU is not updated after a bad index on a device") {
  feed("large", Floats(5000, 1));
  host::Net model = net(R"(y = Gather(w ids); large = Scale(large) {"scale": 2.0})");
  model.operators[0].device = host::DeviceOption::named("delayed:0");
  run(model, {"y"});
  for (int run = 0; run < 3; ++run) session->run();
  feed_ids(3);
  CHECK_REFUSED(session->run(), "the index 3");
  CHECK(workspace.get("large").elements<float>().back() == 16);
}

TEST_CASE("queued runs overlap, and give what runs in turn give, also when sizes change") {
  Stepper queued;
  Stepper in_turn;
  int overlapped = 0;
  for (int step = 0; step < 30; ++step) {
    for (Stepper* s : {&queued, &in_turn}) s->feed_ids(step % 3, step == 15 ? 2 : 1);
    queued.queue();
    in_turn.run_and_note();
    overlapped += queued.session->is_under_way() ? 1 : 0;
    CHECK(queued.seen.size() + (queued.session->is_under_way() ? 1 : 0) == in_turn.seen.size());
  }
  queued.session->wait();
  CHECK(overlapped >= 20);
  CHECK(queued.seen == in_turn.seen);
  CHECK(queued.weights() == in_turn.weights());
}

TEST_CASE("a queued run that fails takes the one behind it back") {
  Stepper queued;
  Stepper in_turn;
  for (int round = 0; round < 3; ++round) {
    for (int step = 0; step < 5 + round; ++step) {
      queued.queue();
      in_turn.run_and_note();
    }
    queued.feed_ids(3);
    queued.queue();
    queued.feed_ids(0);
    CHECK_REFUSED(queued.queue(), "the index 3");
    CHECK_FALSE(queued.session->is_under_way());
    CHECK(queued.counter() == in_turn.counter());
    CHECK(queued.weights() == in_turn.weights());
    CHECK(queued.seen == in_turn.seen);
  }
  queued.queue();  // it ends with a run under way
}

TEST_SUITE_END();

}  // namespace opdock::test
