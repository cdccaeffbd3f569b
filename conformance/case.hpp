// Conformance cases; docs/conformance.md describes their format.
#pragma once

#include <string>
#include <vector>

#include "host/core/value.hpp"
#include "host/net/net.hpp"

namespace opdock::conformance {

struct NamedValue {
  std::string name;
  host::Value value;
};

using Feeds = std::vector<NamedValue>;

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

inline constexpr const char* kNet = "(nets)";

struct Case {
  std::string name;
  std::string place;  // "file:line"
  host::Operator op;  // for a net, one of type kNet that has the net's inputs and outputs
  std::vector<host::Operator> operators;  // of a net
  std::vector<std::string> constants;     // the inputs that are weights
  std::vector<NamedValue> inputs;
  std::vector<NamedValue> outputs;
  std::vector<NamedValue> seeds;
  std::vector<NamedValue> gradients;
  Tolerance tolerance;
  std::string refusal;  // why the operator must refuse; empty if it must not
};

inline host::Net net_of(const Case& c) {
  return {.operators = c.operators.empty() ? std::vector{c.op} : c.operators};
}
inline std::vector<std::string> fetches_of(const Case& c) { return c.op.outputs; }

Feeds copied(host::Allocator& memory, std::span<const NamedValue> values);
// A copy without its recorded results, from which to make another case.
Case inputs_alone(host::Allocator& memory, const Case& c);

// The .jsonl files in these files and folders, sorted.
std::vector<std::string> find_case_files(const std::vector<std::string>& paths);

// Cases that are yet to be recorded need no outputs and no tolerances.
enum class Completeness { whole, inputs_alone };

std::vector<Case> read_cases(host::Allocator& allocator, const std::string& path,
                             Completeness completeness = Completeness::whole);

}  // namespace opdock::conformance
