#include "conformance/checks/checks.hpp"
#include "conformance/vary.hpp"
#include "host/core/text.hpp"

namespace opdock::conformance {

std::vector<size_t> Exam::data_inputs() const {
  const std::vector<std::string> names = variable_inputs(lab.host.registry(), subject.forward);
  std::vector<size_t> inputs;
  for (size_t i = 0; i < subject.input_count(); ++i) {
    const auto& [name, value] = subject.feeds[i];
    if (value.type().is_dense() && value.shape().count() > 0 &&
        std::ranges::count(names, name) > 0 && std::ranges::count(subject.constants, name) == 0)
      inputs.push_back(i);
  }
  return inputs;
}

std::vector<std::vector<size_t>> Exam::real_input_sets() const {
  constexpr size_t kMostAlone = 4;
  std::vector<size_t> all = data_inputs();
  std::erase_if(all, [&](size_t input) { return !is_real(subject.feeds[input].value); });
  std::vector<std::vector<size_t>> sets;
  for (size_t i = 0; i < std::min(all.size(), kMostAlone); ++i) sets.push_back({all[i]});
  if (all.size() > 1) sets.push_back(all);
  return sets;
}

std::string Exam::names_of(std::span<const size_t> inputs) const {
  std::vector<std::string> names;
  for (const size_t input : inputs) names.push_back(concat("'", subject.feeds[input].name, "'"));
  return host::joined(names, " and ");
}

}  // namespace opdock::conformance
