#include "conformance/subjects.hpp"

#include "conformance/attributes.hpp"
#include "host/core/sparse.hpp"

namespace opdock::conformance {
namespace {

constexpr int64_t kLargeElements = 40'000;
constexpr int64_t kMostOutputElements = 1'000'000;
constexpr int64_t kMostHugeOutputElements = 16'000'000;
constexpr size_t kMostGroupsTried = 24;

bool has_results_within(Trial& trial, int64_t elements) {
  return std::ranges::none_of(trial.plan().graph().values, [&](const host::GraphValue& value) {
    return value.type.shape.count() > elements;
  });
}

}  // namespace

// With its gradient if the sample's can be taken here.
void Subjects::add(const Case& c, Kind kind, const std::string& variation) {
  std::optional<Subject> backward;
  Results results;
  Subject subject = forward_subject(lab_, c);
  subject.variation = variation;
  if (kind == kSample || !all.front().differentiated.empty()) {
    findings_.attempt(
        kind == kEmpty ? "empty" : "finite_differences",
        [&] { return take_gradient(c, kind, backward, results); },
        kind == kSample ? "" : subject.describe() + ", ");
  }
  if (backward) (subject = std::move(*backward)).variation = variation;
  // Long sums differ with their order.
  if (kind == kHuge) subject.tolerance.relative = std::max(subject.tolerance.relative, 2e-3);
  {
    Trial trial(lab_, subject);
    trial.feed(subject.feeds);
    if (!backward) results = trial.run();
    if (kind != kVariant || !inequality(subject, results, baselines.front()).empty())
      note_(trial.plan());
  }
  baselines.push_back(std::move(results));
  all.push_back(std::move(subject));
  kinds.push_back(kind);
}

std::string Subjects::take_gradient(const Case& c, Kind kind, std::optional<Subject>& found,
                                    Results& results) {
  std::optional<Subject> subject;
  try {
    subject = backward_subject(lab_, c, sample_);
    if (!subject) return "";
    // The results of a variant are compared with the sample's, one by one.
    if (kind == kVariant && subject->differentiated != all.front().differentiated) return "";
    results = run_once(lab_, *subject);
  } catch (const Error& error) {
    // A case may leave out an output, or have a dtype or an attribute, with which there is no
    // gradient.
    const auto is_plain = [](const NamedValue& input) {
      return !is_floating(input.value.type().dtype) || input.value.type().dtype == DType::float32;
    };
    const bool is_whole = definition_ != nullptr &&
                          c.op.outputs.size() == definition_->outputs.all().size() &&
                          std::ranges::all_of(c.inputs, is_plain);
    const bool is_due =
        (kind == kSample ? is_whole : kind != kVariant) && findings_.is_on("finite_differences");
    return is_due && error.status() != OPD_UNSUPPORTED && error.status() != OPD_OUT_OF_MEMORY
               ? concat("the gradient cannot be computed: ", error.what())
               : "";
  }
  for (size_t g = 0; g < subject->differentiated.size(); ++g) {
    const NamedValue& input = subject->feeds[subject->differentiated[g]];
    const host::Value& gradient = results[c.op.outputs.size() + g];
    if (gradient.shape() != input.value.shape())
      return concat("the gradient of '", input.name, "' is ", gradient.type(),
                    ", but that input is ", input.value.type());
    host::check_structure(gradient);
  }
  found = std::move(subject);
  return "";
}

// The reference decides whether inputs are valid, or else the kernel under test does.
bool Subjects::add_if_accepted(const Case& c, Kind kind, const std::string& variation) {
  const std::string check = kind == kEmpty     ? "empty"
                            : kind == kVariant ? "attributes"
                                               : (reference_ != nullptr ? "reference" : "shapes");
  Subject subject = forward_subject(lab_, c);
  subject.variation = variation;
  bool is_valid = false;
  const auto try_it = [&] {
    try {
      Trial trial(reference_ != nullptr ? *reference_ : lab_, subject);
      trial.feed(subject.feeds);
      if (!has_results_within(trial, kind == kHuge ? kMostHugeOutputElements : kMostOutputElements))
        return std::string();
      trial.run();
      is_valid = true;
    } catch (const Error&) {
      return std::string();
    }
    return add(c, kind, variation), std::string();
  };
  findings_.attempt(check, try_it, subject.describe() + ", ");
  return is_valid;
}

// `size_of` gives the new size for the n-th group that the operator accepts.
void Subjects::add_sizes(Kind kind, size_t wanted,
                         host::FunctionRef<int64_t(const DimensionGroup&, size_t)> size_of) {
  std::vector<DimensionGroup> groups = dimension_groups(sample_);
  groups.resize(std::min(groups.size(), kMostGroupsTried));
  size_t found = 0;
  for (auto group = groups.begin(); group != groups.end() && found < wanted; ++group) {
    const int64_t size = size_of(*group, found);
    if (size == sample_.inputs[group->front().first].value.shape()[group->front().second]) continue;
    if (!add_if_accepted(resized(lab_.memory, sample_, *group, size), kind)) continue;
    ++found;
    if (kind == kLarge) large_groups_.push_back(*group);
  }
}

// By steps, as an operator's time may grow with the square of its size.
void Subjects::add_huge_sizes(const Effort& effort) {
  for (const DimensionGroup& group : large_groups_) {
    std::optional<Case> largest;
    const auto grow = [&] {
      for (int64_t elements = kLargeElements;; elements *= 4) {
        Case c = resized(lab_.memory, sample_, group, size_for(sample_, group, elements));
        const Subject subject = forward_subject(lab_, c);
        Trial trial(lab_, subject);
        lab_.pool->take_short_loop();
        bool has_run = false;
        const double seconds =
            seconds_of([&] { has_run = trial.try_run(subject.feeds).has_value(); });
        if (has_run && elements > kLargeElements) largest = std::move(c);
        const int64_t enough =
            lab_.pool->take_short_loop() ? effort.most_elements : effort.elements;
        if (!has_run || seconds > effort.run_seconds || elements >= enough) return std::string();
      }
    };
    findings_.attempt("extent", grow);
    if (largest) add_if_accepted(*largest, kHuge);
  }
}

void Subjects::add_variants() {
  constexpr int kMostValues = 8;  // of one attribute
  const int rank = sample_.inputs.empty() ? 0 : all.front().feeds.front().value.shape().rank();
  for (const host::AttributeSpec& spec : definition_->attributes) {
    int found = 0;
    for (const host::Attribute& value : other_values(sample_.op, spec, rank)) {
      Case c = inputs_alone(lab_.memory, sample_);
      c.op.set(value);
      const std::string variation = "with " + describe(value);
      // A transposition, say, fits only other sizes.
      if (found < kMostValues && (add_if_accepted(c, kVariant, variation) ||
                                  (spec.type == OPD_ATTRIBUTE_INT &&
                                   add_if_accepted(squared(lab_.memory, c), kVariant, variation))))
        ++found;
    }
  }
}

void Subjects::derive(const Effort& effort) {
  findings_.attempt("outputs", [&] { return add(sample_, kSample, ""), std::string(); });
  if (all.empty()) return;
  // Primes just past the widths of vectors, and another for each group, so that nothing stays
  // square.
  constexpr int64_t kAwkwardSizes[] = {17, 37, 67, 19};
  add_sizes(kAwkward, effort.grows ? 4 : 2,
            [&](const DimensionGroup&, size_t n) { return kAwkwardSizes[n]; });
  if (findings_.is_on("empty"))
    add_sizes(kEmpty, effort.grows ? 4 : 1, [](const DimensionGroup&, size_t) { return 0; });
  if (effort.varies) {
    add_sizes(kOnes, 12, [](const DimensionGroup&, size_t) { return 1; });
    if (definition_ != nullptr && findings_.is_on("attributes")) add_variants();
  }
  if (!effort.grows) return;
  add_sizes(kLarge, effort.groups, [&](const DimensionGroup& group, size_t) {
    return size_for(sample_, group, kLargeElements);
  });
  if (findings_.is_on("extent")) add_huge_sizes(effort);
}

}  // namespace opdock::conformance
