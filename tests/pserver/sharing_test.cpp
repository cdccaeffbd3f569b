// Replicas and their master, one step at a time, on a network that loses and repeats messages.

#include <bit>

#include "pserver/server/budget.hpp"
#include "pserver/server/slice.hpp"
#include "tests/pserver/dice.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using namespace pserver;

struct ThreeGroups : Bench {
  static constexpr int64_t kRows = 150;

  ThreeGroups() : Bench({.threads = 1}) {
    for (int group = 0; group < 3; ++group) {
      slices[group] = make(group);
      slices[group]->load(std::string(spec.bytes, '\0'));
    }
  }

  std::unique_ptr<Slice> make(int group) {
    return std::make_unique<Slice>(
        host, table, spec, parse_optimizer_config(R"({"type": "sgd", "rate": 1})", host.registry()),
        group, 3);
  }
  void restart(int group, const wire::SavedSlice& saved) {
    slices[group] = make(group);
    slices[group]->restore(saved);
  }
  // Adds 1 to every row. False if it is taken for a repeat.
  bool add_to_all(int group, const PushName& name) {
    return slices[group]->push(name, {}, Floats(2 * kRows, -1).data(), {});
  }
  void add(int group, uint32_t row, float amount) {
    wire::Part part;
    part.set_is_by_row(true);
    part.add_rows(row);
    const float gradient[] = {-amount, -amount};
    REQUIRE(slices[group]->push({1, ++pushes}, part, gradient, {}));
  }
  Floats weights(int group) {
    std::string bytes;
    slices[group]->pull({}, bytes);
    const auto* first = reinterpret_cast<const float*>(bytes.data());
    return {first, first + 2 * kRows};
  }
  void exchange(int group, int64_t room = kRows) {
    slices[group]->accept(slices[0]->merge(group, slices[group]->offer(room)));
  }
  // Returns what all of them then hold.
  Floats settled() {
    for (int round = 0; round < 5; ++round) exchange(1), exchange(2);
    for (const auto& slice : slices) REQUIRE(slice->is_settled());
    REQUIRE((weights(1) == weights(0) && weights(2) == weights(0)));
    return weights(0);
  }

  ParameterSpec table{"table", DType::float32, {kRows, 2}, true};
  SliceSpec spec{0, 0, kRows, kRows * 8};
  std::unique_ptr<Slice> slices[3];
  uint64_t pushes = 0;
};

}  // namespace

TEST_CASE_FIXTURE(ThreeGroups, "replicas count each update once, whatever the network does") {
  Dice random(2);
  Floats expected(2 * kRows);
  std::vector<std::pair<int, wire::Change>> late;
  for (int step = 1; step <= 6000; ++step) {
    const int group = 1 + static_cast<int>(random() % 2);
    const uint32_t row = random() % kRows;
    add(static_cast<int>(random() % 3), row, 1);
    ++expected[2 * row], ++expected[2 * row + 1];

    const wire::Change request = slices[group]->offer(1 + random() % 4);
    if (random() % 3 == 0) late.emplace_back(group, request);
    if (random() % 4 != 0) {
      const wire::Change reply = slices[0]->merge(group, request);
      add(group, row, 1);
      ++expected[2 * row], ++expected[2 * row + 1];
      if (random() % 4 != 0) slices[group]->accept(reply);
    }
    if (!late.empty() && random() % 3 == 0) {
      const auto& [sender, repeat] = late[late.size() - 1 - random() % std::min(late.size(), 4UL)];
      slices[0]->merge(sender, repeat);
    }
    if (step % 40 == 0) REQUIRE(settled() == expected);
  }
}

TEST_CASE_FIXTURE(ThreeGroups, "replicas agree bit for bit, and send only the rows that changed") {
  for (const float amount : random_floats(90, 3)) {
    add(static_cast<int>(pushes % 3), 7, amount);
    if (pushes % 7 == 0) exchange(1 + static_cast<int>(pushes % 2));
  }
  CHECK(settled()[14] != 0);
  add(1, 9, 1);
  const wire::Change request = slices[1]->offer(kRows);
  CHECK(request.values().size() == 8);
  CHECK(slices[0]->merge(1, request).values().size() == 8);
}

TEST_CASE_FIXTURE(ThreeGroups, "a restarted replica delivers what it had saved, but not again") {
  add(1, 0, 1);
  slices[1]->offer(kRows);
  add(1, 0, 2);
  const wire::SavedSlice saved = slices[1]->save();
  float expected = 3;
  SUBCASE("it had sent nothing") {}
  SUBCASE("it had sent that and more") {
    add(1, 0, 4);
    exchange(1), exchange(1);
    add(1, 0, 8);
    exchange(1);
    expected = 15;
  }
  add(2, 1, 5);
  exchange(2);
  restart(1, saved);
  add(1, 0, 16);
  const Floats all = settled();
  CHECK(all[0] == expected + 16);
  CHECK(all[2] == 5);
}

TEST_CASE_FIXTURE(ThreeGroups,
                  "a replica's checkpoint arrives whole, however much of it was sent") {
  Dice random(4);
  Floats expected(2 * kRows);
  for (int crash = 0; crash < 200; ++crash) {
    wire::SavedSlice saved;
    for (int checkpoint = 0; checkpoint < 2; ++checkpoint) {
      for (int i = 0; i < 6; ++i) {
        const uint32_t row = random() % 12;
        add(1, row, 1);
        ++expected[2 * row], ++expected[2 * row + 1];
      }
      saved = slices[1]->save();
      for (auto left = random() % 4; left > 0; --left) exchange(1, 2);
    }
    // These change no weight, but use up numbers that the checkpoint does not know.
    for (auto left = random() % 8; left > 0; --left) add(1, 20, 0), exchange(1, 2);
    restart(1, saved);
  }
  for (int i = 0; i < 2000 && !slices[1]->is_settled(); ++i) exchange(1);
  CHECK(settled() == expected);
}

TEST_CASE_FIXTURE(ThreeGroups, "checkpoints pile nothing up at a replica that is cut off") {
  slices[1]->offer(1);
  for (int i = 0; i < 10; ++i) {
    add(1, 0, 1), add(1, 1, 1);
    CHECK(slices[1]->save().unsent_size() == 1);
  }
  CHECK(settled()[2] == 10);
}

TEST_CASE_FIXTURE(ThreeGroups, "optimizers that recompute the weights take one server group") {
  for (const char* type : {R"("ftrl")", R"("ftrl_update")", R"("ftml_update", "t": 1)"}) {
    const OptimizerConfig config =
        parse_optimizer_config(concat(R"({"rate": 1, "type": )", type, "}"), host.registry());
    CHECK(Slice(host, table, spec, config, 0, 1).is_trained());
    CHECK_REFUSED(Slice(host, table, spec, config, 0, 2), "use one server group");
  }
}

TEST_CASE_FIXTURE(ThreeGroups, "a restarted master loses only what came after its checkpoint") {
  add(1, 0, 1);
  slices[0]->merge(1, slices[1]->offer(kRows));
  const wire::SavedSlice saved = slices[0]->save();
  add(2, 0, 2);
  exchange(2);
  add(2, 0, 4);
  restart(0, saved);
  CHECK(settled()[0] == 5);
}

TEST_CASE_FIXTURE(ThreeGroups, "a push counts once, however much of it had left a dead replica") {
  for (uint64_t pieces = 0; pieces < 6; ++pieces) {
    const wire::SavedSlice saved = slices[1]->save();
    REQUIRE(add_to_all(1, {7, pieces + 1}));
    for (uint64_t i = 0; i < pieces; ++i) exchange(1, 40);
    const wire::Change late = slices[1]->offer(40);
    restart(1, saved);
    while (slices[1]->is_recovering()) exchange(1, 40);
    CHECK(add_to_all(1, {7, pieces + 1}) == (pieces < 4));
    slices[0]->merge(1, late);
    CHECK(settled() == Floats(2 * kRows, static_cast<float>(pieces + 1)));
  }
}

TEST_CASE_FIXTURE(ThreeGroups, "a replica keeps its own changes while they are on their way") {
  add_to_all(0, {1, 1});
  add_to_all(1, {2, 1});
  for (int i = 0; i < 8; ++i) {
    exchange(1, 40);
    CHECK(weights(1)[0] == 2);
  }
}

TEST_CASE_FIXTURE(ThreeGroups, "the turns name the batches in the weights, whichever server dies") {
  Dice random(5);
  wire::SavedSlice saved[] = {slices[0]->save(), slices[1]->save(), slices[2]->save()};
  constexpr uint64_t kTurns = 2000;
  for (uint64_t turn = 1; turn <= kTurns; ++turn) {
    const auto any = [&] { return static_cast<int>(random() % 3); };
    if (const int group = any(); !slices[group]->is_recovering()) {
      add_to_all(group, {1U + group, turn, turn});
    }
    exchange(1 + static_cast<int>(random() % 2), 30 + random() % 100);
    if (const int group = any(); random() % 20 == 0) saved[group] = slices[group]->save();
    if (const int group = any(); random() % 30 == 0) restart(group, saved[group]);
  }
  CHECK(settled()[0] < kTurns);
  for (uint64_t turn = 1; turn <= kTurns; ++turn) add_to_all(1, {9, turn, turn});
  CHECK(settled() == Floats(2 * kRows, kTurns));
  CHECK(slices[2]->turns().bounds() == std::vector<uint64_t>{1, kTurns + 1});
}

TEST_CASE("a set of turns agrees with a set of bits") {
  Dice random(6);
  for (int trial = 0; trial < 200; ++trial) {
    TurnSet sets[2];
    uint32_t bits[2] = {};
    for (int i = 0; i < 40; ++i) {
      const uint32_t turn = random() % 24;
      sets[i % 2].add(turn);
      bits[i % 2] |= 1U << turn;
    }
    TurnSet either = sets[0];
    either.add(sets[1]);
    sets[0].intersect(sets[1]);
    for (uint32_t turn = 0; turn < 25; ++turn) {
      REQUIRE(either.next_absent(turn) == turn + std::countr_one((bits[0] | bits[1]) >> turn));
      REQUIRE(sets[0].next_absent(turn) == turn + std::countr_one((bits[0] & bits[1]) >> turn));
    }
  }
  CHECK_REFUSED(TurnSet(std::vector<uint64_t>{3, 2}), "malformed");
}

TEST_CASE("a slice remembers its most recent clients") {
  PushLedger ledger;
  for (uint64_t client = 0; client <= kRememberedClients; ++client) {
    ledger.record({client, 5});
    ledger.record({0, 5});
  }
  CHECK(!ledger.is_new({0, 4}));
  CHECK(!ledger.is_new({2, 5}));
  CHECK(ledger.is_new({2, 6}));
  CHECK(ledger.is_new({1, 5}));
}

TEST_CASE("exchanges stay within the budget, also after a pause") {
  Cluster cluster;
  cluster.server_groups = 3;
  cluster.bytes_per_second = 4e6;
  Budget budget(cluster);
  for (const double start : {1, 100}) {
    int64_t bytes = 0;
    for (Time now(seconds(start)); now < Time(seconds(start + 1));) {
      bytes += 2 * budget.message_bytes();
      now = budget.spend(now, 2 * budget.message_bytes());
    }
    CHECK(bytes <= 1'000'000);
    CHECK(bytes >= 900'000);
  }
}

}  // namespace opdock::test
