#include "conformance/trial.hpp"

#include <set>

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

}  // namespace

std::string Subject::noun_for(size_t fetch) const {
  const size_t outputs = op.outputs.size();
  return fetch < outputs
             ? concat("the output '", op.outputs[fetch], "'")
             : concat("the gradient of '", feeds[differentiated[fetch - outputs]].name, "'");
}

std::string Subject::describe() const {
  if (!variation.empty()) return variation;
  std::vector<std::string> inputs(input_count());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = concat(feeds[i].name, " ", feeds[i].value.type());
  return "with " + host::joined(inputs);
}

Subject forward_subject(const Lab& lab, const Case& c) {
  Subject subject{.net = net_of(c),
                  .forward = net_of(c),
                  .op = c.op,
                  .constants = c.constants,
                  .fetches = c.op.outputs,
                  .tolerance = c.tolerance};
  subject.feeds = copied(lab.memory, c.inputs);
  return subject;
}

Subject forward_part(const Lab& lab, const Subject& subject) {
  Subject part{.net = subject.forward,
               .forward = subject.forward,
               .op = subject.op,
               .constants = subject.constants,
               .fetches = subject.op.outputs,
               .tolerance = subject.tolerance};
  part.feeds = copied(lab.memory, std::span(subject.feeds).first(subject.input_count()));
  return part;
}

std::optional<Subject> backward_subject(const Lab& lab, const Case& c, const Case& sample) {
  const auto has_gradient = [&](const host::Operator& op) {
    return lab.host.registry().find(host::OperatorKey::of(op))->abi.gradient == OPD_GRADIENT_MAKER;
  };
  if (c.operators.empty() ? !has_gradient(c.op) : sample.gradients.empty()) return std::nullopt;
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
  const bool is_constant = std::ranges::count(subject_.constants, name) > 0;
  // A new weight would take a new plan.
  const host::Blob* held = is_constant ? workspace_.find(name) : nullptr;
  if (held != nullptr && difference(held->value(), value, {}).empty()) return;
  host::Value copy;
  copy.assign(is_constant ? lab_.host.allocator() : feed_memory_, value);
  workspace_.set(name, std::move(copy));
  if (is_constant) freeze(name);
}

void Trial::feed_in_place(const Feeds& feeds, bool is_shifted) {
  int64_t elements = 0;  // another for each input, so that no two are aligned alike
  for (const auto& [name, value] : feeds) {
    if (!value.type().is_dense() || std::ranges::count(subject_.constants, name) > 0) {
      feed(name, value);
      continue;
    }
    const int64_t size = value.type().byte_size();
    const int64_t shift = is_shifted ? (2 * elements++ + 1) * size_of(value.type().dtype) : 0;
    host::Buffer& place = places_[name];
    if (place.capacity() <= shift + size) place = feed_memory_.allocate(shift + size + 1);
    if (size > 0) feed_memory_.copy(value.location(), place.location() + shift, size);
    host::Value borrower;
    borrower.describe(value.type(), feed_memory_.device());
    borrower.borrow(place.location() + shift);
    workspace_.set(name, std::move(borrower));
  }
}

void Trial::shift_outputs(const Results& like) {
  constexpr int64_t kShift = 8;
  for (size_t i = 0; i < like.size() && feed_memory_.device() == nullptr; ++i) {
    if (!like[i].type().is_dense()) continue;
    const int64_t size = like[i].type().byte_size();
    const host::Buffer& offer = offers_.emplace_back(feed_memory_.allocate(kShift + size));
    session_.offer_output(subject_.fetches[i], offer.data() + kShift, size);
  }
}

std::optional<Results> Trial::try_run(const Feeds& feeds) {
  try {
    return run(feeds);
  } catch (const Error&) {
    return std::nullopt;
  }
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

double rounding_of(DType dtype) {
  return dtype == DType::float16 ? 2e-3 : (dtype == DType::bfloat16 ? 1.6e-2 : 1e-5);
}

std::string inequality(const Subject& subject, const Results& actual, const Results& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (expected[i].type().kind != OPD_TENSOR) continue;
    const std::string report = difference(actual[i], expected[i], {});
    if (!report.empty()) return concat(subject.noun_for(i), ": ", report);
  }
  return "";
}

std::string disagreement(const Lab& lab, const Subject& subject, const Results& actual,
                         const Results& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (expected[i].type().kind != OPD_TENSOR) continue;
    const host::Value dense = densified(lab.memory, expected[i]);
    // A sum's error follows its terms, which may be larger than the sum.
    const double relative = std::max(subject.tolerance.relative, rounding_of(dense.type().dtype));
    const std::string report =
        difference(densified(lab.memory, actual[i]), dense,
                   {relative, subject.tolerance.absolute +
                                  relative * largest_of(numbers_of(lab.memory, dense))});
    if (!report.empty()) return concat(subject.noun_for(i), ": ", report);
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
