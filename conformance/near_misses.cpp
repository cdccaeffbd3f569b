#include "conformance/near_misses.hpp"

#include "conformance/attributes.hpp"
#include "conformance/resize.hpp"
#include "conformance/vary.hpp"
#include "host/passes/graph.hpp"

namespace opdock::conformance {
namespace {

class NearMisses {
 public:
  using Visit = host::FunctionRef<bool(const Case&, const std::string&)>;

  NearMisses(const Lab& lab, const Case& c, Visit visit)
      : lab_(lab), case_(inputs_alone(lab.memory, c)), visit_(visit) {
    case_.operators = net_of(c).operators;
    find_blobs();
  }

  void run() {
    for (size_t position = 0; position < case_.operators.size(); ++position) {
      vary_operands(position);
      vary_readers(position);
      vary_attributes(position);
    }
    for (size_t input = 0; input < case_.inputs.size(); ++input) vary_input(input);
    vary_sizes();
    offer("with float64 inputs", [&](Case& c) { c.inputs = widened(lab_.memory, c.inputs); });
  }

 private:
  void offer(const std::string& how, host::FunctionRef<void(Case&)> change) {
    if (!goes_on_) return;
    Case c = inputs_alone(lab_.memory, case_);
    change(c);
    goes_on_ = visit_(c, how);
  }

  std::string label(size_t position) const {
    return concat("operator ", position, " (", case_.operators[position].type, ")");
  }

  // What every blob holds, so that others like it can be made.
  void find_blobs() {
    Subject all = forward_subject(lab_, case_);
    for (const host::Operator& op : case_.operators) {
      for (const std::string& name : op.outputs) {
        if (std::ranges::count(all.fetches, name) == 0) all.fetches.push_back(name);
      }
    }
    Results results = run_once(lab_, all);
    for (size_t i = 0; i < results.size(); ++i) blobs_[all.fetches[i]] = std::move(results[i]);
    for (NamedValue& input : all.feeds) blobs_[input.name] = std::move(input.value);
  }

  void vary_operands(size_t position) {
    const std::vector<std::string>& names = case_.operators[position].inputs;
    for (size_t i = 0; i < names.size(); ++i) {
      const host::Value& blob = blobs_[names[i]];
      if (!blob.type().is_dense()) continue;
      offer(concat("with another blob as input ", i, " of ", label(position)), [&](Case& c) {
        const std::string name = c.operators[position].inputs[i] = names[i] + " (other)";
        if (std::ranges::count(c.constants, names[i]) > 0) c.constants.push_back(name);
        host::Value& other = c.inputs.emplace_back(NamedValue{name}).value;
        other.assign(lab_.memory, blob);
        reverse(other);
        if (is_real(other)) edit(other, [](double x, int64_t) { return 0.75 * x; });
      });
      if (i == 0 || names[0] == names[i]) continue;
      offer(concat("with inputs 0 and ", i, " of ", label(position), " swapped"), [&](Case& c) {
        std::swap(c.operators[position].inputs[0], c.operators[position].inputs[i]);
      });
      for (const size_t kept : {size_t{0}, i}) {
        offer(concat("with '", names[kept], "' twice in ", label(position)),
              [&](Case& c) { c.operators[position].inputs[i - kept] = names[kept]; });
      }
    }
  }

  void vary_readers(size_t position) {
    for (const std::string& name : case_.operators[position].outputs) {
      if (!is_real(blobs_[name]) || std::ranges::count(case_.op.outputs, name) > 0) continue;
      offer(concat("with '", name, "' fetched too"),
            [&](Case& c) { c.op.outputs.push_back(name); });
      for (const size_t place : {position + 1, case_.operators.size()}) {
        offer(concat("with another reader of '", name, "' as operator ", place), [&](Case& c) {
          c.op.outputs.push_back(name + " (doubled)");
          c.operators.insert(c.operators.begin() + static_cast<ptrdiff_t>(place),
                             host::operator_for_role(lab_.host.registry(), OPD_ROLE_ACCUMULATE,
                                                     {name, name}, c.op.outputs.back()));
        });
      }
    }
  }

  void vary_attributes(size_t position) {
    const host::Operator& op = case_.operators[position];
    const int rank = op.inputs.empty() ? 0 : blobs_[op.inputs[0]].shape().rank();
    const auto& specs = lab_.host.registry().find(host::OperatorKey::of(op))->attributes;
    std::vector<host::Attribute> integers;
    for (const auto& spec : specs) {
      for (const host::Attribute& other : other_values(op, spec, rank)) {
        offer(concat("with ", describe(other), " in ", label(position)),
              [&](Case& c) { c.operators[position].set(other); });
        if (spec.type == OPD_ATTRIBUTE_INT) integers.push_back(other);
      }
    }
    // Some values fit only equal sizes, as a transposition does, and some count only with another.
    constexpr size_t kMostPaired = 12;
    for (size_t i = 0; i < integers.size(); ++i) {
      offer_squared(position, {&integers[i], 1});
      for (size_t j = 0; integers.size() <= kMostPaired && j < i; ++j) {
        if (integers[i].name != integers[j].name)
          offer_squared(position, std::array{integers[j], integers[i]});
      }
    }
  }

  void offer_squared(size_t position, std::span<const host::Attribute> attributes) {
    std::string how = "with dimensions of one size";
    for (const host::Attribute& attribute : attributes) how += " and " + describe(attribute);
    offer(concat(how, " in ", label(position)), [&](Case& c) {
      c = squared(lab_.memory, c);
      for (const host::Attribute& attribute : attributes) c.operators[position].set(attribute);
    });
  }

  // A rewrite may take for one number what can be many.
  void widen_number(size_t input) {
    const std::string& name = case_.inputs[input].name;
    for (const Shape& shape : {Shape{4}, Shape{4, 1}}) {
      offer(concat("with dimensions of one size and '", name, "' of the shape ", shape),
            [&](Case& c) {
              c = squared(lab_.memory, c);
              host::Value& many = c.inputs[input].value;
              many = refilled(lab_.memory, case_.inputs[input].value, shape, 1);
              edit(many,
                   [](double x, int64_t i) { return x * (1 + 0.25 * static_cast<double>(i)); });
            });
    }
  }

  void vary_input(size_t input) {
    const std::string& name = case_.inputs[input].name;
    const host::Value& value = case_.inputs[input].value;
    const bool is_constant = std::ranges::count(case_.constants, name) > 0;
    offer(concat("with '", name, is_constant ? "' fed" : "' constant"), [&](Case& c) {
      is_constant ? void(std::erase(c.constants, name)) : c.constants.push_back(name);
    });
    if (!value.type().is_dense() || value.shape().count() == 0) return;
    offer(concat("with a leading axis of 1 for '", name, "'"), [&](Case& c) {
      std::vector<int64_t> dims{1};
      dims.insert(dims.end(), value.shape().begin(), value.shape().end());
      if (value.shape().rank() < kMaxRank) c.inputs[input].value.reshape(Shape(dims));
    });
    if (is_real(value) && value.shape().count() == 1) widen_number(input);
    if (!is_constant || !is_real(value)) return;
    for (const double factor : {1.25, -1.0, 0.0}) {
      offer(concat("with the last element of '", name, "' times ", factor), [&](Case& c) {
        edit(c.inputs[input].value,
             [&](double x, int64_t i) { return i + 1 == value.shape().count() ? x * factor : x; });
      });
    }
  }

  void vary_sizes() {
    constexpr size_t kMostGroups = 24;
    const std::vector<DimensionGroup> groups = dimension_groups(case_);
    for (size_t g = 0; g < std::min(groups.size(), kMostGroups); ++g) {
      for (const int64_t size : {0, 1, 17}) {
        Case other = resized(lab_.memory, case_, groups[g], size);
        offer(forward_subject(lab_, other).describe(), [&](Case& c) { c = std::move(other); });
      }
    }
  }

  const Lab& lab_;
  Case case_;
  Visit visit_;
  std::map<std::string, host::Value> blobs_;
  bool goes_on_ = true;
};

}  // namespace

void for_each_near_miss(const Lab& lab, const Case& c,
                        host::FunctionRef<bool(const Case&, const std::string&)> visit) {
  NearMisses(lab, c, visit).run();
}

}  // namespace opdock::conformance
