#include "tests/support/recurrent.hpp"
#include "tests/plugins/cuda/cuda_bench.hpp"

namespace opdock::test {
namespace {

using train::dropout_cell;
using train::gru_cell;
using train::lstm_cell;
using train::stacked_cell;
using train::stepwise_cell;

TEST_CASE_FIXTURE(CudaBench, "cuDNN's LSTM matches the CPU's, whatever the padding holds") {
  const std::vector<int32_t> lengths{7, 0, 3, 7, 1};
  Floats x = feed_sequences(*this, 7, lengths, 19);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if (i / 19 / 5 >= lengths[i / 19 % 5]) x[i] = NAN;
  }
  feed("x", {7, 5, 19}, x);
  const CellModel model(*this, stacked_cell({lstm_cell(37, 1), lstm_cell(8)}), 19);
  check_like_cpu(model.whole.net, model.fetches, 1e-4, 2);
  check_like_cpu(model.whole.net, {model.whole.gradients.at("x")}, 1e-4);
  check_like_cpu(model.forward, {"rnn/last"}, 1e-4);
}

TEST_CASE_FIXTURE(CudaBench, "an LSTM takes more steps than cuDNN does") {
  feed_sequences(*this, 65'536, {65'536, 65'480}, 1);
  const CellModel model(*this, lstm_cell(2, 1), 1);
  check_like_cpu(model.whole.net, model.fetches, 1e-3);
}

TEST_CASE_FIXTURE(CudaBench, "step nets match the CPU's, also when a graph replays them") {
  feed_sequences(*this, 4, {4, 0, 3}, 5);
  const auto cell = stacked_cell({dropout_cell(lstm_cell(17, 1), 0.25F), gru_cell(8)});
  const CellModel model(*this, stepwise_cell(cell), 5);
  for (const host::NetType type : {host::NetType::simple, host::NetType::dag}) {
    options.net_type = type;
    check_like_cpu(model.whole.net, model.fetches, 1e-4, 6);
    CHECK(replay_count >= 3);
  }
}

TEST_CASE_FIXTURE(CudaBench, "a device runs cells on batches of changing size") {
  feed_sequences(*this, 1, {1}, 3);
  const CellModel model(*this, stacked_cell({lstm_cell(5), gru_cell(4)}), 3);
  options.fetches = model.fetches;
  options.variable_inputs = {"x", "lengths"};
  host::Session on_device(host, workspace, model.whole.net, options);
  const std::vector<std::pair<int64_t, std::vector<int32_t>>> batches{
      {3, {3, 1}}, {5, {2, 5, 0, 4}}, {0, {0, 0}}, {2, {}}, {3, {1, 2}}};
  for (const auto& [step_count, lengths] : batches) {
    feed_sequences(*this, step_count, lengths, 3);
    run(model.whole.net, model.fetches);
    on_device.run();
    for (const std::string& name : model.fetches) {
      const auto actual = on_device.output(name).elements<float>();
      check_near(Floats(actual.begin(), actual.end()), get(name), 1e-4);
    }
  }
}

TEST_CASE_FIXTURE(CudaBench, "a device refuses a bad length with the CPU's message") {
  feed_sequences(*this, 2, {2, 3, -1}, 1);
  feed_random("w", {4, 1});
  feed_random("b", {4});
  check_refused_like_cpu("y = LSTM(x lengths w b w b)", {"y"});
  check_refused_like_cpu("all last = SequenceEnds(x lengths)", {"last"});
}

}  // namespace
}  // namespace opdock::test
