// Strings as numbers, so that every operator which moves elements can move strings too.
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

void expect_strings(const InferContext& c, int input) {
  require(c.input(input).holds_strings(), "'", c.input_name(input), "' should be strings, but is ",
          c.dtype(input));
}

void number_strings(const RunContext& c) {
  std::vector<std::string_view> all{""};
  for (int i = 0; i < c.input_count(); ++i) {
    for (int64_t at = 0; at < c.input(i).count(); ++at) all.push_back(c.input(i).text(at));
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  c.write_strings(0, {std::ssize(all)}, [&](int64_t at) { return all[at]; });
  for (int i = 0; i < c.input_count(); ++i) {
    for (int64_t at = 0; at < c.input(i).count(); ++at)
      c.out<int64_t>(1 + i)[at] = std::ranges::lower_bound(all, c.input(i).text(at)) - all.begin();
  }
}

void look_up_strings(const RunContext& c) {
  const IndexList numbers = checked_indices(c.input(1), c.input(0).count(), "number");
  c.write_strings(0, c.input(1).shape(), [&](int64_t at) { return c.input(0).text(numbers[at]); });
}

}  // namespace

bool compute_on_string_numbers(const Expansion& e, int string_outputs) {
  const auto holds_strings = [&](const char* blob) { return e.value(blob).holds_strings(); };
  Names inputs = e.inputs();
  Names strings;
  std::ranges::copy_if(inputs, std::back_inserter(strings), holds_strings);
  if (strings.empty()) return false;
  const Names numbered = e.emit("NumberStrings@2", strings, 1 + static_cast<int>(strings.size()));
  size_t next = 1;
  for (const char*& blob : inputs) {
    if (holds_strings(blob)) blob = numbered[next++];
  }
  Names results = e.emit(e.abi()->type, inputs, e.output_count(), {}, true);
  for (int o = 0; o < std::min(string_outputs, e.output_count()); ++o)
    results[o] = e.compute("LookUpStrings@2", {numbered[0], results[o]});
  e.outputs(results);
  return true;
}

void add_string_numbers(Registry& r) {
  r.define("NumberStrings@2", "Replaces strings by their positions in a sorted list.")
      .input("X", "Strings of any shapes.", kVariadic)
      .output("list", "The empty string and all the others, once each, sorted by their bytes.")
      .output("numbers", "int64, for each X.", kVariadic)
      .infer([](const InferContext& c) {
        require(c.output_count() == c.input_count() + 1,
                "it should have one more output than inputs");
        c.output_strings(0, {kUnknown});
        for (int i = 0; i < c.input_count(); ++i) {
          expect_strings(c, i);
          c.output(1 + i, DType::int64, c.shape(i));
        }
      })
      .no_gradient();
  r.kernel<number_strings>("NumberStrings@2", {kAnyDType});

  r.define("LookUpStrings@2", "The strings at some positions of a list.")
      .input("list", "Strings.")
      .input("numbers", "Any shape.")
      .output("Y", "Strings, in the shape of the numbers.")
      .infer([](const InferContext& c) {
        expect_strings(c, 0);
        c.output_strings(0, c.shape(1));
      })
      .no_gradient();
  r.kernel<look_up_strings>("LookUpStrings@2", {kAnyDType, kIndex});
}

}  // namespace opdock::cpu
