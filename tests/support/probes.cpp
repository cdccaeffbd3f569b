#include "tests/support/probes.hpp"

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "opdock/plugin.hpp"

namespace opdock::test {
namespace {

std::mutex events_mutex;
std::vector<std::string> events;

void log_event(std::string event) {
  const std::lock_guard lock(events_mutex);
  events.push_back(std::move(event));
}

void copy(const RunContext& c) { std::copy_n(c.in<float>(0), c.input(0).count(), c.out<float>(0)); }

struct Delay {
  std::string name;
  int64_t ms;
  explicit Delay(const KernelSetup& setup) : name(setup.output_name(0)), ms(setup.integer("ms")) {}
  void run(const RunContext& c) const {
    log_event(name + "{");
    std::this_thread::sleep_for(std::chrono::milliseconds(ms));
    copy(c);
    log_event("}" + name);
  }
};

void meet(const RunContext& c) {
  static std::atomic<int> arrived;
  const int goal = (arrived++ / 2 + 1) * 2;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (arrived < goal) {
    require(std::chrono::steady_clock::now() < deadline, "nobody came");
    std::this_thread::yield();
  }
  copy(c);
}

void fail_now(const RunContext&) { fail("failed on purpose"); }

void spin(const RunContext& c) {
  log_event("spinning");
  while (!c.is_cancelled()) std::this_thread::yield();
  throw Error("stopped", OPD_CANCELLED);
}

struct Packs {
  const float* doubled = nullptr;
  explicit Packs(const KernelSetup& setup) {
    const Tensor x = setup.input(0);
    if (!x.is_constant()) return;
    doubled = setup.derived<float>(0, "doubled", x.count(), [&](float* target) {
      log_event("pack");
      for (const float value : x.elements<float>()) *target++ = 2 * value;
    });
  }
  void run(const RunContext& c) const {
    for (int64_t i = 0; i < c.input(0).count(); ++i) {
      c.out<float>(0)[i] = doubled != nullptr ? doubled[i] : 2 * c.in<float>(0)[i];
    }
  }
};

void relu_plus_one(const RunContext& c) {
  for (int64_t i = 0; i < c.input(0).count(); ++i) {
    c.out<float>(0)[i] = std::max(c.in<float>(0)[i], 0.0F) + 1;
  }
}

struct Picky {
  explicit Picky(const KernelSetup&) { decline("it is picky"); }
  static void run(const RunContext&) {}
};

void fill(Registry& r) {
  const auto define = [&](const char* name) -> Definition& {
    return r.define(name, "")
        .input("X", "")
        .input("other", "", kOptional)
        .output("Y", "")
        .attribute("ms", 0, "")
        .infer([](const InferContext& c) { c.output_like(0, 0); });
  };
  define("test::Delay");
  r.kernel<Delay>("test::Delay", {kFloat32});
  define("test::Effect").side_effect();
  r.kernel<Delay>("test::Effect", {kFloat32});
  define("test::Meet");
  r.kernel<meet>("test::Meet", {kFloat32});
  define("test::Fail");
  r.kernel<fail_now>("test::Fail", {kFloat32});
  define("test::Spin");
  r.kernel<spin>("test::Spin", {kFloat32});
  define("test::Packs");
  r.kernel<Packs>("test::Packs", {kFloat32});
  r.kernel<relu_plus_one>("Relu", {kFloat32}).engine("PLUS_ONE");
  r.kernel<Picky>("Relu", {kFloat32}).engine("PICKY");
}

constexpr char kName[] = "probes";
constexpr char kVersion[] = "1";

}  // namespace

const opd_plugin* probes_entry(const opd_host* host) {
  return plugin_entry<fill, kName, kVersion>(host);
}

std::vector<std::string> take_events() {
  const std::lock_guard lock(events_mutex);
  return std::exchange(events, {});
}

}  // namespace opdock::test
