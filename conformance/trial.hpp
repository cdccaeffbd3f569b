// Running a case's operator, with its gradient, in the ways that the checks need.
#pragma once

#include <optional>

#include "conformance/case.hpp"
#include "conformance/guards.hpp"
#include "host/run/session.hpp"

namespace opdock::conformance {

using Results = std::vector<host::Value>;  // on the CPU, in the order of the fetches

// Where the kernels under test run.
struct Lab {
  host::Host& host;
  host::PlanOptions options;
  host::Allocator& memory;  // for the suite's own tensors, which have no guards
  Guards& guards;
};

// A net with its inputs. It fetches the operator's outputs, and then the gradients.
struct Subject {
  host::Net net;
  host::Operator op;
  std::vector<NamedValue> feeds;  // the inputs, and then the seeds
  std::vector<std::string> fetches;
  std::vector<size_t> seeded;          // the output that each seed belongs to
  std::vector<size_t> differentiated;  // the input that each gradient belongs to
  Tolerance tolerance;

  size_t input_count() const { return feeds.size() - seeded.size(); }
  // "with X float32[3, 4] and W float32[4]"
  std::string describe() const;
};

Subject forward_subject(const Lab& lab, const Case& c);

// With seeded gradients for the outputs that `sample` records, or else for the first, and of all
// inputs that get one. Nothing if there is no gradient to take.
std::optional<Subject> backward_subject(const Lab& lab, const Case& c, const Case& sample);

// A session with a workspace of its own. Every run draws the same random numbers.
class Trial {
 public:
  Trial(const Lab& lab, const Subject& subject) : Trial(lab, subject, lab.options) {}
  Trial(const Lab& lab, const Subject& subject, host::PlanOptions options);

  void feed(const std::vector<NamedValue>& feeds);
  void feed(const std::string& name, const host::Value& value);
  // Declines if the CPU would stand in for the device.
  const host::Plan& plan();
  Results run();
  Results run(const std::vector<NamedValue>& feeds) { return feed(feeds), run(); }
  // A copy on the CPU.
  host::Value blob(const std::string& name);

 private:
  const Lab& lab_;
  const Subject& subject_;
  host::Allocator& feed_memory_;
  host::Workspace workspace_;
  host::Session session_;
};

inline Results run_once(const Lab& lab, const Subject& subject) {
  return Trial(lab, subject).run(subject.feeds);
}

// These say how two runs of a subject differ, or nothing. The first wants the same bits. The second
// compares dense forms, and widens the tolerance by each result's largest magnitude.
std::string inequality(const Subject& subject, const Results& actual, const Results& expected);
std::string disagreement(const Lab& lab, const Subject& subject, const Results& actual,
                         const Results& expected);

// The inputs whose sizes may be hidden at planning.
std::vector<std::string> variable_inputs(const host::Registry& registry, const host::Net& net);

// What the CPU does in a device's place says nothing about the device.
void require_own_kernels(const host::Plan& plan);

}  // namespace opdock::conformance
