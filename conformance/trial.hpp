// Running a case's operator, with its gradient, in the ways that the checks need.
#pragma once

#include <optional>

#include "conformance/case.hpp"
#include "conformance/guards.hpp"
#include "conformance/scripted_pool.hpp"
#include "host/run/session.hpp"

namespace opdock::conformance {

using Results = std::vector<host::Value>;  // on the CPU, in the order of the fetches

// Where the kernels under test run.
struct Lab {
  host::Host& host;
  host::PlanOptions options;
  host::Allocator& memory;  // for the suite's own tensors, which have no guards
  Guards& guards;
  ScriptedPool* pool = nullptr;  // of a host that runs the checks
};

// A net with its inputs. It fetches the operator's outputs, and then the gradients.
struct Subject {
  host::Net net;
  host::Net forward;  // without the gradient
  host::Operator op;
  std::vector<std::string> constants;
  Feeds feeds;  // the inputs, and then the seeds
  std::vector<std::string> fetches;
  std::vector<size_t> seeded;          // the output that each seed belongs to
  std::vector<size_t> differentiated;  // the input that each gradient belongs to
  Tolerance tolerance;
  std::string variation;  // how it differs from its case, if not in its sizes

  size_t input_count() const { return feeds.size() - seeded.size(); }
  // "with X float32[3, 4] and W float32[4]"
  std::string describe() const;
  // "the output 'Y'", "the gradient of 'X'"
  std::string noun_for(size_t fetch) const;
};

Subject forward_subject(const Lab& lab, const Case& c);
Subject forward_part(const Lab& lab, const Subject& subject);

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
  // Writes dense inputs to where they were the last time, which is aligned for their dtype alone if
  // `is_shifted`.
  void feed_in_place(const Feeds& feeds, bool is_shifted);
  // The same alignment for results of these sizes, as far as the host allows.
  void shift_outputs(const Results& like);
  void freeze(const std::string& name) { workspace_.at(name).freeze(); }
  // Declines if the CPU would stand in for the device.
  const host::Plan& plan();
  Results run();
  Results run(const std::vector<NamedValue>& feeds) { return feed(feeds), run(); }
  // Nothing for inputs that are refused.
  std::optional<Results> try_run(const Feeds& feeds);
  // A copy on the CPU.
  host::Value blob(const std::string& name);

 private:
  const Lab& lab_;
  const Subject& subject_;
  host::Allocator& feed_memory_;
  std::map<std::string, host::Buffer> places_;
  std::vector<host::Buffer> offers_;
  host::Workspace workspace_;
  host::Session session_;
};

inline Results run_once(const Lab& lab, const Subject& subject) {
  return Trial(lab, subject).run(subject.feeds);
}

// The least relative tolerance for results of that dtype.
double rounding_of(DType dtype);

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
