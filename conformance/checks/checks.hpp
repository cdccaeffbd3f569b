// The checks that need nothing but an operator's definition and a sample of its inputs.
// docs/conformance.md says what each one does. They return what is wrong, or nothing, and may
// throw.
#pragma once

#include "conformance/effort.hpp"
#include "conformance/oracle.hpp"

namespace opdock::conformance {

struct Exam {
  const Lab& lab;
  const Lab* reference;                   // where another kernel computes the same, if one does
  const host::OperatorEntry* definition;  // null for a net
  Traits traits;
  const Subject& subject;
  const Results& baseline;               // of one plain run
  std::span<const Subject> other_sizes;  // of the same case
  Effort effort;

  // The inputs whose elements decide no size, and that are no weights.
  std::vector<size_t> data_inputs() const;
  // Each of the first few real ones alone, and then all of them.
  std::vector<std::vector<size_t>> real_input_sets() const;
  // "'X' and 'W'"
  std::string names_of(std::span<const size_t> inputs) const;
};

// In memory.cpp.
std::string check_unwritten(const Exam& exam);
std::string check_inputs(const Exam& exam);
std::string check_alignment(const Exam& exam);
std::string check_allocation(const Exam& exam);
std::string check_leaks(const Exam& exam);

// In state.cpp.
std::string check_repeat(const Exam& exam);
std::string check_shapes(const Exam& exam);
std::string check_history(const Exam& exam);
std::string check_concurrency(const Exam& exam);

// In equivalence.cpp.
std::string check_in_place(const Exam& exam);
std::string check_sparse(const Exam& exam);
std::string check_unread(const Exam& exam);
std::string check_constants(const Exam& exam);
std::string check_reference(const Exam& exam);

// In stability.cpp.
std::string check_nan(const Exam& exam);
std::string check_stability(const Exam& exam);

// In extent.cpp.
std::string check_threads(const Exam& exam);
std::string check_extent(const Exam& exam);

// In derivative.cpp.
std::string check_finite_differences(const Exam& exam);

// Each in the file of its name.
std::string check_values(const Exam& exam);
std::string check_indices(const Exam& exam);
std::string check_axes(const Exam& exam);
std::string check_surroundings(const Exam& exam);

// The bytes that the heap gains with each call of `cycle`, in every one of several windows; or 0.
int64_t steady_heap_growth(host::FunctionRef<void()> cycle);

}  // namespace opdock::conformance
