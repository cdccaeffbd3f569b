#include <mutex>

#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

constexpr const char* kMutex = "Mutex";

void infer_counter(const InferContext& c) {
  c.expect_count(c.input_count() - 1, 1, "a single number");
  c.output_like(0, c.input_count() - 1);
}

void increment(const RunContext& c) {
  int64_t& counter = *c.out<int64_t>(0);
  require(counter >= 0 && counter < INT64_MAX, "the counter ", counter, " is out of range");
  ++counter;
}

void increment_under_lock(const RunContext& c) {
  const std::lock_guard lock(c.input(0).object<std::mutex>(kMutex));
  increment(c);
}

void create_mutex(const RunContext& c) { c.set_object(0, new std::mutex); }

}  // namespace

void add_counters(Registry& r) {
  r.define("Iter", "Adds 1 to a counter.")
      .input("iter", "int64.")
      .output("iter", "The same blob, one higher.")
      .updates_in_place(0, 0)
      .on_cpu()
      .infer(infer_counter)
      .no_gradient();
  r.kernel<increment>("Iter", {kInt64});

  r.define("AtomicIter", "Adds 1 to a counter that several threads share.")
      .input("mutex", "From CreateMutex.")
      .input("iter", "int64.")
      .output("iter", "The same blob, one higher.")
      .updates_in_place(1, 0)
      .on_cpu()
      .infer(infer_counter)
      .no_gradient();
  r.kernel<increment_under_lock>("AtomicIter", {kAnyDType, kInt64});

  r.transient_type<std::mutex>(kMutex);
  r.define("CreateMutex", "Makes a mutex.")
      .output("mutex", "For AtomicIter.")
      .on_cpu()
      .infer([](const InferContext& c) { c.output_object(0, kMutex); })
      .no_gradient();
  r.kernel<create_mutex>("CreateMutex", {});
}

}  // namespace opdock::cpu
