#include <random>
#include <utility>

#include "host/bind/blocks.hpp"
#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using host::ArenaPolicy;
using host::NetType;

// The least total of any assignment, by trying them all.
int64_t least_total(std::span<const host::LiveRange> ranges, const host::Schedule& schedule,
                    std::vector<std::pair<const host::LiveRange*, int64_t>> blocks) {
  if (ranges.empty()) {
    int64_t total = 0;
    for (const auto& block : blocks) total += block.second;
    return total;
  }
  int64_t least = INT64_MAX;
  blocks.emplace_back(nullptr, 0);
  for (auto& block : blocks) {
    if (block.first != nullptr && !host::can_follow(*block.first, ranges[0], schedule)) continue;
    const auto before =
        std::exchange(block, {ranges.data(), std::max(block.second, ranges[0].size)});
    least =
        std::min(least, least_total(ranges.subspan(1), schedule,
                                    {blocks.begin(), blocks.end() - (before.first != nullptr)}));
    block = before;
  }
  return least;
}

}  // namespace

TEST_SUITE_BEGIN("executors");

TEST_CASE_FIXTURE(Bench, "a slow reader keeps its input from being overwritten in a DAG") {
  host.add_plugin(probes_entry);
  feed("x", {-3, 2});
  for (const ArenaPolicy arena : {ArenaPolicy::greedy, ArenaPolicy::optimal}) {
    run(R"(a = Scale(x) {"scale": 2}; late = test::Delay(x) {"ms": 2}; slow = test::Delay(a late) {"ms": 1}
           b = Mul(slow a); c = Relu(a); y = Add(b c))",
        {"y"}, {.net_type = NetType::dag, .arena = arena});
    for (int i = 0; i < 20; ++i) {
      session->run();
      CHECK(get("y") == Floats{36, 20});
    }
  }
  take_events();
}

TEST_CASE_FIXTURE(Bench, "an output that nobody reads has memory of its own while it is written") {
  feed("x", {1, 2, 3, 4});
  feed("one", {1, 1});
  for (const NetType type : {NetType::simple, NetType::dag}) {
    for (const ArenaPolicy arena : {ArenaPolicy::greedy, ArenaPolicy::optimal}) {
      run(R"(p q = Split(x) {"axis": 0}; t = Scale(p) {"scale": 10}; u = Add(p one); y = Add(t u))",
          {"y"}, {.net_type = type, .arena = arena});
      CHECK(get("y") == Floats{12, 23});
    }
  }
}

TEST_SUITE_END();

TEST_CASE("dynamic programming finds the smallest assignment, also where the greedy one does not") {
  int improved = 0;
  for (unsigned seed = 1; seed <= 150; ++seed) {
    std::minstd_rand random(seed);
    std::vector<host::Region> regions(7);
    std::vector<host::LiveRange> ranges;
    ranges.reserve(regions.size());
    for (host::Region& region : regions) {
      region.users = {ranges.size(), ranges.size() + random() % 4};
      ranges.push_back({&region, static_cast<int64_t>(1 + random() % 40), random() % 10 == 0});
    }
    const host::Schedule schedule(regions.size() + 4);
    const host::Assignment best = host::assign_optimally(ranges, schedule);
    CAPTURE(seed);
    CHECK(best.total() == least_total(ranges, schedule, {}));
    for (size_t later = 0; later < ranges.size(); ++later) {
      CHECK(best.block_sizes[best.block_of[later]] >= ranges[later].size);
      for (size_t earlier = 0; earlier < later; ++earlier) {
        if (best.block_of[earlier] == best.block_of[later])
          CHECK(host::can_follow(ranges[earlier], ranges[later], schedule));
      }
    }
    improved += best.total() < host::assign_greedily(ranges, schedule).total() ? 1 : 0;
  }
  CHECK(improved > 10);
}

TEST_CASE_FIXTURE(Bench, "nets change neither lent nor linked blobs") {
  host::Workspace shared;
  shared.set("w", host::Value(host.allocator(), DType::float32, {2}));
  std::ranges::copy(Floats{1, 2}, shared.at("w").edit().data<float>());
  shared.freeze_all();
  const Floats x{-1, 3};
  workspace.link("w", shared.at("w"));
  workspace.lend("x", host::ValueType::tensor(DType::float32, {2}), x.data());
  run("x = Relu(x); w = Add(w x)", {"w", "x"}).run();
  CHECK(session->output("w").elements<float>()[1] == 5);
  CHECK(session->output("x").elements<float>()[0] == 0);
  CHECK(x == Floats{-1, 3});
  CHECK(shared.get("w").elements<float>()[1] == 2);
  CHECK(shared.at("w").is_frozen());

  feed("w", {10, 20});
  feed("x", {-1, 3});
  session->run();
  CHECK(get("w") == Floats{10, 23});
  CHECK(get("x") == Floats{0, 3});
}

TEST_CASE_FIXTURE(Bench, "a fetch is written into offered memory if it fits") {
  feed("x", {1, -2, 3, -4});
  run(R"(a = Relu(x); b = Sqr(a); y = Reshape(b) {"shape": [2, 2]})", {"y"},
      {.separate_fetches = true});
  Floats room(4, 7);
  session->offer_output("y", room.data(), 12);
  session->run();
  CHECK(room == Floats(4, 7));
  session->offer_output("y", room.data(), 16);
  session->run();
  CHECK(room == Floats{1, 0, 9, 0});
  CHECK(session->output("y").abi()->data == room.data());
  session->offer_output("y", nullptr, 0);
  feed("x", {2, 2, 2, 2});
  session->run();
  CHECK(room == Floats{1, 0, 9, 0});
  CHECK(get("y") == Floats(4, 4));
}

}  // namespace opdock::test
