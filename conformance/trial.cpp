#include "conformance/trial.hpp"

#include <cmath>

#include "conformance/compare.hpp"
#include "conformance/resize.hpp"
#include "host/core/text.hpp"
#include "host/passes/differentiate.hpp"

namespace opdock::conformance {
namespace {

host::PlanOptions fetching(host::PlanOptions options, const Subject& subject) {
  options.fetches = subject.fetches;
  return options;
}

bool is_differentiable(const host::Value& value) { return is_floating(value.type().dtype); }

double largest_magnitude(const host::Value& dense) {
  double largest = 0;
  visit(dense.type().dtype, [&]<class T>(T) {
    for (const T element : dense.elements<T>()) {
      const double magnitude = std::abs(convert<double>(element));
      if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
    }
  });
  return largest;
}

std::string noun_for(const Subject& subject, size_t fetch) {
  const size_t outputs = subject.op.outputs.size();
  return fetch < outputs ? concat("the output '", subject.op.outputs[fetch], "'")
                         : concat("the gradient of '",
                                  subject.feeds[subject.differentiated[fetch - outputs]].name, "'");
}

}  // namespace

std::string Subject::describe() const {
  std::vector<std::string> inputs(input_count());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = concat(feeds[i].name, " ", feeds[i].value.type());
  return "with " + host::joined(inputs);
}

Subject forward_subject(const Lab& lab, const Case& c) {
  Subject subject{
      .net = {.operators = {c.op}}, .op = c.op, .fetches = c.op.outputs, .tolerance = c.tolerance};
  subject.feeds.reserve(c.inputs.size());
  for (const auto& [name, value] : c.inputs)
    subject.feeds.emplace_back(NamedValue{name}).value.assign(lab.memory, value);
  return subject;
}

std::optional<Subject> backward_subject(const Lab& lab, const Case& c, const Case& sample) {
  if (lab.host.registry().find(host::OperatorKey::of(c.op))->abi.gradient != OPD_GRADIENT_MAKER)
    return std::nullopt;
  const auto lists = [](const std::vector<NamedValue>& values, const std::string& name) {
    return std::ranges::count(values, name, &NamedValue::name) > 0;
  };
  const bool is_recorded = !sample.gradients.empty();
  Subject subject = forward_subject(lab, c);
  const Results outputs = run_once(lab, subject);
  host::GradientRequest request;
  for (const auto& [name, value] : c.inputs) {
    if (is_differentiable(value)) request.inputs.push_back(name);
  }
  for (size_t o = 0; o < outputs.size(); ++o) {
    const std::string& name = c.op.outputs[o];
    if (!(is_recorded ? lists(sample.seeds, name) : o == 0) || !is_differentiable(outputs[o]))
      continue;
    subject.seeded.push_back(o);
    subject.feeds.push_back({request.seeds[name] = name + " (seed)",
                             random_tensor(lab.memory, outputs[o].type(), o + 1, -1, 1)});
  }
  if (request.inputs.empty() || request.seeds.empty()) return std::nullopt;
  host::Differentiated backward = host::differentiate(subject.net, lab.host.registry(), request);
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const auto gradient = backward.gradients.find(c.inputs[i].name);
    if (gradient == backward.gradients.end()) continue;
    subject.differentiated.push_back(i);
    subject.fetches.push_back(gradient->second);
  }
  subject.net = std::move(backward.net);
  return subject.differentiated.empty() ? std::nullopt : std::optional(std::move(subject));
}

Trial::Trial(const Lab& lab, const Subject& subject, host::PlanOptions options)
    : lab_(lab),
      subject_(subject),
      feed_memory_(lab.host.allocator(lab.host.device(options.device))),
      session_(lab.host, workspace_, subject.net, fetching(std::move(options), subject)) {}

void Trial::feed(const std::vector<NamedValue>& feeds) {
  for (const auto& [name, value] : feeds) feed(name, value);
}

void Trial::feed(const std::string& name, const host::Value& value) {
  host::Value copy;
  copy.assign(feed_memory_, value);
  workspace_.set(name, std::move(copy));
}

const host::Plan& Trial::plan() {
  require_own_kernels(session_.plan());
  return session_.plan();
}

Results Trial::run() {
  plan();
  workspace_.run_counter(subject_.net.name) = 0;
  session_.run();
  Results results(subject_.fetches.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const host::Value& result = session_.output(subject_.fetches[i]);
    if (result.type().kind != OPD_OBJECT) results[i].assign(lab_.memory, result);
  }
  return results;
}

host::Value Trial::blob(const std::string& name) {
  host::Value copy;
  copy.assign(lab_.memory, workspace_.get(name));
  return copy;
}

std::string inequality(const Subject& subject, const Results& actual, const Results& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (expected[i].type().kind != OPD_TENSOR) continue;
    const std::string report = difference(actual[i], expected[i], {});
    if (!report.empty()) return concat(noun_for(subject, i), ": ", report);
  }
  return "";
}

std::string disagreement(const Lab& lab, const Subject& subject, const Results& actual,
                         const Results& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (expected[i].type().kind != OPD_TENSOR) continue;
    const host::Value dense = densified(lab.memory, expected[i]);
    // A sum's error follows its terms, which may be larger than the sum.
    const DType dtype = dense.type().dtype;
    const double rounding =
        dtype == DType::float16 ? 2e-3 : (dtype == DType::bfloat16 ? 1.6e-2 : 1e-5);
    const double relative = std::max(subject.tolerance.relative, rounding);
    const std::string report =
        difference(densified(lab.memory, actual[i]), dense,
                   {relative, subject.tolerance.absolute + relative * largest_magnitude(dense)});
    if (!report.empty()) return concat(noun_for(subject, i), ": ", report);
  }
  return "";
}

std::vector<std::string> variable_inputs(const host::Registry& registry, const host::Net& net) {
  std::vector<std::string> names;
  std::set<std::string> others;
  for (const host::Operator& op : net.operators) {
    const host::Slots& slots = registry.find(host::OperatorKey::of(op))->inputs;
    const size_t count = op.inputs.size();
    for (size_t i = 0; slots.admits(count) && i < count; ++i) {
      if (others.contains(op.inputs[i])) continue;
      // The length of a list that inference reads may decide a rank, and so must be known.
      if (slots.at(i, count).is(OPD_SLOT_READ_BY_INFERENCE)) {
        others.insert(op.inputs[i]);
        std::erase(names, op.inputs[i]);
      } else {
        names.push_back(op.inputs[i]);
      }
    }
    others.insert(op.outputs.begin(), op.outputs.end());
  }
  return names;
}

void require_own_kernels(const host::Plan& plan) {
  for (const host::Step& step : plan.steps()) {
    const host::GraphNode& node = step.node();
    if (step.kernel() != nullptr && node.device != node.asked_device && !node.fallback.empty())
      decline(node.fallback);
  }
}

}  // namespace opdock::conformance
