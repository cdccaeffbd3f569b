// The NCCL plugin, on three emulated GPUs of which 1 and 2 are peers, with a double for NCCL. With
// OPDOCK_TEST_REAL_GPUS, as in scripts/gpu-check, it is the real one with a rank for each GPU.
#include <fstream>
#include <latch>

#include "host/devices/device.hpp"
#include "host/engines.hpp"
#include "plugins/nccl/local_ranks.hpp"
#include "tests/plugins/collective/ranks.hpp"

namespace opdock::test {
namespace {

const bool kIsReal = std::getenv("OPDOCK_TEST_REAL_GPUS") != nullptr;

struct Gpus {
  Gpus() {
    setenv("OPDOCK_EMULATOR_DEVICES", "3", 1);
    setenv("OPDOCK_EMULATOR_PEERS", "1-2", 1);
    setenv("OPDOCK_NCCL_DOUBLE", folder.path.c_str(), 1);
    Bench bench;
    load(bench.host, false);
    count = bench.host.registry().find_device(kind)->abi.count;
    REQUIRE(count > 0);
  }

  void load(host::Host& host, bool has_nccl) const {
    if (kIsReal) {
      host.load_device_plugin(kind);
      if (has_nccl) REQUIRE(host::load_engine_plugin(host, "NCCL").value_or("").empty());
      return;
    }
    host.load_plugin(OPDOCK_CUDA_EMULATED_PLUGIN);
    if (has_nccl) host.load_plugin(OPDOCK_NCCL_DOUBLE_PLUGIN);
  }

  std::string name(int index) const { return concat(kind, ":", index); }

  // Makes the blob "gpus".
  void join(Rank& r, int gpu, int64_t timeout_ms = 60'000) const {
    load(r.host, true);
    r.join_threads();
    r.options.device = name(gpu);
    host::Net init =
        net(concat(R"(gpus = CreateCommonWorld(threads) {"timeout_ms": )", timeout_ms, "}"));
    init.operators[0].engine = "NCCL";
    host::run_init_net(r.host, r.workspace, init, r.options);
  }

  Words calls_of(int rank) const {
    std::ifstream log(concat(folder.path, "/rank", rank, ".log"));
    Words calls;
    for (std::string line; std::getline(log, line);) calls.push_back(line);
    return calls;
  }

  // Each of Caffe2's forms, with input i on the GPU holders[i].
  void check_forms(const std::vector<int>& holders, bool has_nccl, host::NetType type) const {
    CAPTURE(has_nccl);
    constexpr int64_t kWidth = 1031;
    const int size = static_cast<int>(holders.size());
    const auto each = [&](const char* stem) {
      std::string names;
      for (int i = 0; i < size; ++i) names += concat(" ", stem, i);
      return names;
    };
    Bench bench;
    load(bench.host, has_nccl);
    host::Net model;
    Words fetches{"total"};
    for (int i = 0; i < size; ++i) {
      bench.feed(concat("fed", i), {size, kWidth}, operand_of(i, size * kWidth));
      model.add("Scale", {concat("fed", i)}, {concat("x", i)}).device =
          host::DeviceOption::named(name(holders[i]));
      for (const char* stem : {"x", "copy", "all", "part"}) fetches.push_back(concat(stem, i));
    }
    const std::string root = concat(R"({"root": )", size - 1, "};");
    const std::string x = each("x");
    std::ranges::copy(
        net(concat("total = NCCLReduce(", x, ") ", root, each("copy"), " = NCCLBroadcast(", x, ") ",
                   root, each("all"), " = NCCLAllGather(", x, ");", each("part"),
                   " = NCCLReduceScatter(", x, ");", x, " = NCCLAllreduce(", x, ")"))
            .operators,
        std::back_inserter(model.operators));
    model.device = host::DeviceOption::named(name(holders.back()));
    bench.run(model, fetches, {.net_type = type, .fallback = host::FallbackPolicy::fail});
    for (int run = 0; run < 2; ++run) bench.session->run();

    const Floats sums = sum_of_operands(size, size * kWidth);
    CHECK(bench.get("total") == sums);
    for (int i = 0; i < size; ++i) {
      CHECK(bench.get(concat("x", i)) == sums);
      CHECK(bench.get(concat("copy", i)) == operand_of(size - 1, size * kWidth));
      CHECK(bench.get(concat("all", i)) == all_operands(size, size * kWidth));
      CHECK(bench.get(concat("part", i)) ==
            Floats(sums.begin() + i * kWidth, sums.begin() + (i + 1) * kWidth));
    }
    const bool uses_nccl = has_nccl && std::ssize(std::set(holders.begin(), holders.end())) == size;
    for (const host::Step& step : bench.session->plan().steps()) {
      if (!step.node().op->type.starts_with("NCCL")) continue;
      CHECK((step.kernel()->plugin->name() == "nccl") == uses_nccl);
      for (size_t i = 0; i < step.outputs().size(); ++i) {
        CHECK(bench.session->plan().graph().values[step.node().outputs[i]].device->index() ==
              holders[i]);
      }
    }
  }

  TemporaryFolder folder;
  std::string kind = kIsReal ? "cuda" : "emulated_cuda";
  int count = 0;
};

TEST_CASE_FIXTURE(Gpus, "NCCL does every collective, with a rank for each GPU") {
  MESSAGE("ranks: ", count);
  CHECK(on_ranks(count, [&](Rank& r) {
          join(r, r.rank);
          for (const int64_t width : {0, 1, kIsReal ? 300'007 : 131}) {
            check_every_collective(r, "gpus", width);
          }
          check_order_in_a_dag(r, "gpus");
        }) == Words(count));
}

TEST_CASE_FIXTURE(Gpus, "a run leaves the thread's current GPU as it was") {
  Bench bench;
  load(bench.host, false);
  const host::Device& first = *bench.host.device(name(0));
  const auto current = [&] { return first.kind().abi.save_current(first.kind().abi.user); };
  first.make_current();
  const void* before = current();
  bench.feed("x", Floats{-1, 2});
  bench.run("y = Relu(x)", {"y"}, {.device = name(count - 1)});
  bench.workspace.move_to(bench.host.allocator(bench.host.device(name(count - 1))));
  CHECK(current() == before);
}

TEST_CASE_FIXTURE(Gpus, "NCCL declines two ranks on one GPU") {
  for (const std::string& error : on_ranks(2, [&](Rank& r) { join(r, 0); })) {
    CHECK_HAS(error, "NCCL needs a GPU for each rank");
  }
}

TEST_CASE_FIXTURE(Gpus, "Caffe2's forms work on every subset of the GPUs, with and without NCCL") {
  for (unsigned subset = 1; subset < 1U << std::min(count, 3); ++subset) {
    std::vector<int> holders;
    for (int gpu = 0; gpu < count; ++gpu) {
      if ((subset >> gpu & 1U) != 0) holders.push_back(gpu);
    }
    CAPTURE(subset);
    check_forms(holders, true, host::NetType::simple);
    check_forms(holders, false, host::NetType::dag);
  }
  std::vector<int> all(count);
  for (int gpu = 0; gpu < count; ++gpu) all[gpu] = count - 1 - gpu;
  check_forms(all, true, host::NetType::dag);
  all.push_back(0);
  check_forms(all, true, host::NetType::simple);
}

TEST_CASE_FIXTURE(Gpus, "a rank that stays away aborts the communicator after the time limit") {
  if (count < 2) {
    MESSAGE("not checked: it needs two GPUs");
    return;
  }
  const Words errors = on_ranks(2, [&](Rank& r) {
    join(r, r.rank, kIsReal ? 20'000 : 50);
    r.feed("x", Floats(4));
    if (r.rank == 0) r.run("y = Allreduce(gpus x)", {"y"}, r.options);
  });
  CHECK_HAS(errors[0], "a rank has not answered");
  if (!kIsReal) CHECK(calls_of(0).back() == "Abort");
}

TEST_CASE_FIXTURE(Gpus, "all ranks make the same calls, also in a DAG" * doctest::skip(kIsReal)) {
  CHECK(on_ranks(2, [&](Rank& r) {
          join(r, r.rank);
          check_order_in_a_dag(r, "gpus");
        }) == Words(2));
  Words expected{calls_of(0).front()};
  CHECK_HAS(expected[0], "Init id");
  for (int run = 0; run < 5; ++run) {
    expected.insert(expected.end(), {"AllReduce 5000 type 7 root 0", "AllReduce 7 type 7 root 0"});
  }
  expected.insert(expected.end(), {"Finalize", "Destroy"});
  CHECK(calls_of(0) == expected);
  CHECK(calls_of(1) == expected);
}

TEST_CASE_FIXTURE(Gpus, "no collective is launched while another rank of the process may allocate" *
                            doctest::skip(kIsReal)) {
  std::latch started(2);
  std::latch checked(2);
  CHECK(on_ranks(2, [&](Rank& r) {
          join(r, r.rank);
          r.feed("x", Floats{1, 2});
          r.run("= StartAllreduce(gpus x)", {}, r.options);
          started.arrive_and_wait();
          CHECK(calls_of(r.rank).size() == 1);
          checked.arrive_and_wait();
          r.run("y = FinishAllreduce(gpus x)", {"y"}, r.options);
          CHECK(r.get("y") == Floats{2, 4});
        }) == Words(2));
}

TEST_CASE("the allocation gate is shut from the first launch of a collective to the last") {
  cuda::AllocationGate gate;
  nccl::LocalRanks ranks(2, gate);
  ranks.await(0, 2);
  CHECK_FALSE(ranks.may_launch(1));
  ranks.await(1, 1);
  gate.lock();
  CHECK_FALSE(ranks.may_launch(1));
  gate.unlock();
  for (int rank = 0; rank < 2; ++rank) {
    CHECK(ranks.may_launch(1));
    CHECK_FALSE(gate.try_lock());
    CHECK_FALSE(ranks.have_all_launched(1));
    ranks.note_launch();
  }
  CHECK(ranks.have_all_launched(1));
  CHECK_FALSE(ranks.may_launch(2));
  ranks.await(1, 2);
  CHECK(ranks.may_launch(2));
  ranks.note_failure();
  CHECK(gate.try_lock());
  CHECK_REFUSED(ranks.may_launch(2), "another rank has failed");
}

TEST_CASE_FIXTURE(Gpus, "an asynchronous error aborts and fails the run" * doctest::skip(kIsReal)) {
  folder.write("fail-1-1", "");
  const Words errors = on_ranks(2, [&](Rank& r) {
    join(r, r.rank);
    r.feed("x", Floats(4));
    r.run("= StartAllreduce(gpus x); y = FinishAllreduce(gpus x)", {"y"}, r.options);
    if (r.rank == 0) return r.session->run();
    CHECK_REFUSED(r.session->run(), "NCCL could not reach the other ranks: remote process exited");
    CHECK(calls_of(1).back() == "Abort");
    r.session->run();
  });
  CHECK_HAS(errors[1], "the world has ended after an earlier failure");

  Bench bench;
  load(bench.host, true);
  folder.write("fail-0-0", "");
  bench.feed("x", Floats(4));
  CHECK_REFUSED(bench.run("y = NCCLAllreduce(x)", {"y"}, {.device = name(0)}), "remote process");
  CHECK(calls_of(0).back() == "Abort");
}

}  // namespace
}  // namespace opdock::test
