// opdock bench.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "cli/output.hpp"
#include "cli/subject.hpp"
#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/registry/reference.hpp"

namespace opdock::cli {
namespace {

using Clock = std::chrono::steady_clock;
using host::Json;

constexpr int kWarmUpRuns = 5;  // a device graph is recorded in the third or fourth
constexpr size_t kLeastRuns = 7;
constexpr size_t kMostTracedRuns = 21;
constexpr size_t kMostRowsShown = 30;

double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

// Each blob that the plan only copies to one device.
void move_inputs_to_their_readers(const host::Plan& plan, host::Host& host) {
  std::map<host::Blob*, std::set<host::Device*>> readers;
  for (const host::Step& step : plan.steps()) {
    for (const host::ValueId id : step.node().inputs) {
      const host::GraphValue& input = plan.graph().values[id];
      if (input.is_external && !input.is_constant) readers[input.source].insert(step.node().device);
    }
  }
  for (const auto& [blob, devices] : readers) {
    if (devices.size() == 1 && blob->value().device() == nullptr)
      blob->move_to(host.allocator(*devices.begin()));
  }
}

std::vector<double> time_runs(host::Session& session, double seconds) {
  for (int run = 0; run < kWarmUpRuns; ++run) session.run();
  std::vector<double> samples;
  for (const auto first = Clock::now();
       samples.size() < kLeastRuns || milliseconds(Clock::now() - first) < 1000 * seconds;) {
    const auto start = Clock::now();
    session.run();
    samples.push_back(milliseconds(Clock::now() - start));
  }
  return samples;
}

// For each run, where the next is queued before the last has ended. 0 if the plan cannot do so.
double time_queued_runs(host::Session& session, size_t count) {
  for (int run = 0; run < kWarmUpRuns; ++run) session.queue([] {});
  if (!session.is_under_way()) return 0;
  session.wait();
  const auto start = Clock::now();
  for (size_t run = 0; run < count; ++run) session.queue([] {});
  session.wait();
  return milliseconds(Clock::now() - start) / static_cast<double>(count);
}

void write_trace(const host::Plan& plan, const std::vector<host::Trace>& traces,
                 const std::string& path) {
  Clock::time_point origin = Clock::time_point::max();
  for (const host::StepTiming& timing : traces.front()) origin = std::min(origin, timing.start);
  Json::Array events;
  for (const host::Trace& trace : traces) {
    for (size_t i = 0; i < trace.size(); ++i) {
      const host::Operator& op = *plan.steps()[i].node().op;
      events.push_back(
          Json::object({{"name", op.type},
                        {"ph", "X"},
                        {"pid", 1},
                        {"tid", trace[i].thread},
                        {"ts", 1000 * milliseconds(trace[i].start - origin)},
                        {"dur", 1000 * milliseconds(trace[i].end - trace[i].start)},
                        {"args", Json::object({{"outputs", host::joined(op.outputs)}})}}));
    }
  }
  host::write_file(path, {host::json_text(Json::object({{"traceEvents", std::move(events)}}), -1)});
}

void print_slowest(const host::Plan& plan, const std::vector<double>& times) {
  std::vector<size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return times[i]; });
  order.resize(std::min(order.size(), kMostRowsShown));
  const double total = std::accumulate(times.begin(), times.end(), 0.0);
  Table table{{"operator", "type", "device", "kernel", "      ms", "share", "outputs"}};
  for (const size_t i : order) {
    const host::GraphNode& node = plan.steps()[i].node();
    table.push_back({concat(node.position), node.op->type, host::name_of(node.device),
                     host::kernel_name(plan.steps()[i].kernel()), fmt::format("{:8.4f}", times[i]),
                     fmt::format("{:4.0f}%", 100 * times[i] / total),
                     host::joined(node.op->outputs)});
  }
  if (order.size() < times.size()) {
    table.push_back({"...", concat(times.size() - order.size(), " more")});
  }
  print_table(table);
}

std::set<std::string> kernel_names(const host::Plan& plan) {
  std::set<std::string> names;
  for (const host::KernelEntry* kernel : plan.kernels()) names.insert(host::kernel_name(kernel));
  if (names.empty()) names.emplace("no plugin");
  return names;
}

struct TypeTotal {
  std::string type;
  int64_t steps = 0;
  double time = 0;
};

// The slowest first.
std::vector<TypeTotal> totals_by_type(const host::Plan& plan, const std::vector<double>& times) {
  std::vector<TypeTotal> totals;
  for (size_t i = 0; i < times.size(); ++i) {
    const std::string& type = plan.steps()[i].node().op->type;
    const auto known = std::ranges::find(totals, type, &TypeTotal::type);
    TypeTotal& total = known == totals.end() ? totals.emplace_back(TypeTotal{type}) : *known;
    ++total.steps;
    total.time += times[i];
  }
  std::ranges::stable_sort(totals, std::greater(), &TypeTotal::time);
  return totals;
}

void print_totals(const std::vector<TypeTotal>& totals, double whole) {
  Table table{{""}, {"type", "steps", "      ms", "share"}};
  for (const auto& [type, steps, time] : totals)
    table.push_back({type, fmt::format("{:5}", steps), fmt::format("{:8.4f}", time),
                     fmt::format("{:4.0f}%", 100 * time / whole)});
  print_table(table);
}

}  // namespace

int bench_net(const Arguments& arguments) {
  Subject subject(arguments, LoadedModel::Use::time);
  host::Session& session = subject.session();
  const int64_t loaded_bytes = subject.host().allocator().statistics().in_use;
  const auto start = Clock::now();
  session.plan();
  const double plan_ms = milliseconds(Clock::now() - start);
  move_inputs_to_their_readers(session.plan(), subject.host());
  const std::vector<double> samples = time_runs(session, arguments.seconds);
  const int64_t extra_bytes = subject.host().allocator().statistics().in_use - loaded_bytes;
  const int64_t replayed_runs = session.plan().replay_count();
  const double queued_ms = replayed_runs > 0 ? time_queued_runs(session, samples.size()) : 0;

  // Operators are timed in runs of their own, as reading the clock takes longer than the smallest.
  const host::Plan& plan = session.plan();
  std::vector<host::Trace> traces(std::min(samples.size(), kMostTracedRuns));
  for (host::Trace& trace : traces) {
    require(&session.plan() == &plan,
            "the net changes the types of its own inputs, so no two runs are alike");
    session.run(&trace);
  }
  std::vector<double> times;
  Json::Array operators;
  for (size_t i = 0; i < plan.steps().size(); ++i) {
    std::vector<double> own;
    own.reserve(traces.size());
    for (const host::Trace& trace : traces) {
      own.push_back(milliseconds(trace[i].end - trace[i].start));
    }
    times.push_back(median(own));
    const host::GraphNode& node = plan.steps()[i].node();
    const host::KernelEntry* kernel = plan.steps()[i].kernel();
    operators.push_back(
        Json::object({{"position", node.position},
                      {"type", node.op->type},
                      {"device", host::name_of(node.device)},
                      {"kernel", host::kernel_name(kernel)},
                      {"plugin", kernel == nullptr ? Json() : Json(kernel->plugin->name())},
                      {"engine", kernel == nullptr ? Json() : Json(kernel->engine)},
                      {"fallback", node.fallback.empty() ? Json() : Json(node.fallback)},
                      {"outputs", Json::Array(node.op->outputs.begin(), node.op->outputs.end())},
                      {"median_ms", times.back()}}));
  }
  if (!arguments.trace.empty()) write_trace(plan, traces, arguments.trace);

  const double fastest = *std::ranges::min_element(samples);
  const int threads = subject.host().pool().size();
  const std::vector<TypeTotal> totals = totals_by_type(plan, times);
  if (arguments.json) {
    Json::Array types;
    for (const auto& [type, steps, time] : totals)
      types.push_back(Json::object({{"type", type}, {"steps", steps}, {"total_ms", time}}));
    print_json(Json::object({{"median_ms", median(samples)},
                             {"min_ms", fastest},
                             {"plan_ms", plan_ms},
                             {"runs", samples.size()},
                             {"threads", threads},
                             {"replayed_runs", replayed_runs},
                             {"queued_ms", queued_ms > 0 ? Json(queued_ms) : Json()},
                             {"extra_bytes", extra_bytes},
                             {"types", std::move(types)},
                             {"operators", std::move(operators)}}));
    return 0;
  }
  print_slowest(plan, times);
  print_totals(totals, std::accumulate(times.begin(), times.end(), 0.0));
  print_line(concat("\nkernels from ", host::joined(kernel_names(plan))));
  print_line(fmt::format("median {:.4g} ms, fastest {:.4g} ms, in {} runs on {} thread(s)",
                         median(samples), fastest, samples.size(), threads));
  if (queued_ms > 0) print_line(fmt::format("{:.4g} ms each when runs overlap", queued_ms));
  return 0;
}

}  // namespace opdock::cli
