// Other ways to compute the same thing, which must agree.
#include "conformance/checks/checks.hpp"
#include "conformance/compare.hpp"
#include "conformance/vary.hpp"

namespace opdock::conformance {
namespace {

// Another operator on the subject's inputs.
Subject forward_part(const Exam& exam, const host::Operator& op) {
  Subject part = conformance::forward_part(exam.lab, exam.subject);
  part.net = part.forward = {.operators = {op}};
  part.op = op;
  part.fetches = op.outputs;
  return part;
}

bool runs_sparse_kernel(const host::Plan& plan) {
  return std::ranges::any_of(plan.steps(),
                             [](const host::Step& step) {
                               return step.kernel() != nullptr &&
                                      step.node().dispatch == Dispatch::sparse;
                             }) &&
         std::ranges::all_of(plan.steps(),
                             [](const host::Step& step) { return step.node().fallback.empty(); });
}

// Zeroes every third row of `dense`, from the second on, and returns the others in sparse storage.
host::Value thinned(host::Allocator& memory, host::Value& dense, Storage storage) {
  const int64_t rows = dense.shape()[0];
  const int64_t width = dense.shape().count(1);
  const int64_t row_size = width * size_of(dense.type().dtype);
  const int64_t kept = rows - (rows + 1) / 3;
  const bool is_csr = storage == Storage::csr;
  host::Value sparse;
  sparse.describe(host::ValueType::tensor(dense.type().dtype, dense.shape(), storage));
  sparse.allocate(memory, is_csr ? kept * width : kept);
  const MutableTensor to = sparse.tensor();
  auto* indices = to.indices().data<int64_t>();
  if (is_csr) to.offsets().data<int64_t>()[0] = 0;
  for (int64_t row = 0, stored = 0; row < rows; ++row) {
    std::byte* elements = dense.tensor().bytes() + row * row_size;
    if (row % 3 == 1) {
      std::fill_n(elements, row_size, std::byte{0});
    } else {
      std::copy_n(elements, row_size, to.values().bytes() + stored++ * row_size);
      for (int64_t i = 0; i < (is_csr ? width : 1); ++i) *indices++ = is_csr ? i : row;
    }
    if (is_csr) to.offsets().data<int64_t>()[row + 1] = stored * width;
  }
  return sparse;
}

// Nothing if the operator refuses either form, or has no sparse kernel for it.
std::string compare_storages(const Exam& exam, const Subject& sparse, const Subject& dense) {
  Results actual;
  Results expected;
  try {
    Trial trial(exam.lab, sparse);
    trial.feed(sparse.feeds);
    if (!runs_sparse_kernel(trial.plan())) return "";
    actual = trial.run();
    expected = run_once(exam.lab, dense);
  } catch (const Error&) {
    return "";
  }
  const std::string report = disagreement(exam.lab, sparse, actual, expected);
  return report.empty() ? ""
                        : concat("the sparse kernel differs from the dense one ", sparse.describe(),
                                 "; ", report);
}

}  // namespace

std::string check_in_place(const Exam& exam) {
  if (exam.definition == nullptr) return "";
  const host::Operator& given = exam.subject.op;
  const auto has_pair = [&](const opd_in_place& pair) {
    return pair.is_required == 0 && pair.input < std::ssize(given.inputs) &&
           pair.output < std::ssize(given.outputs);
  };
  host::Operator apart = given;
  for (const opd_in_place& pair : exam.definition->in_place) {
    if (has_pair(pair)) apart.outputs[pair.output] = concat(given.outputs[pair.output], " (apart)");
  }
  if (apart == given) return "";
  const Results expected = run_once(exam.lab, forward_part(exam, apart));
  for (const opd_in_place& pair : exam.definition->in_place) {
    if (!has_pair(pair) || std::ranges::count(apart.outputs, given.inputs[pair.input]) > 0)
      continue;
    host::Operator op = apart;
    op.outputs[pair.output] = op.inputs[pair.input];
    const Subject subject = forward_part(exam, op);
    const std::string report =
        disagreement(exam.lab, subject, run_once(exam.lab, subject), expected);
    if (!report.empty())
      return concat("with output ", pair.output, " in the memory of input ", pair.input, ", ",
                    report);
  }
  return "";
}

std::string check_sparse(const Exam& exam) {
  if (exam.definition == nullptr || exam.definition->abi.infer_storage == nullptr) return "";
  const auto dense_form = [&] {
    Subject dense = forward_part(exam, exam.subject.op);
    for (NamedValue& feed : dense.feeds) feed.value = densified(exam.lab.memory, feed.value);
    return dense;
  };
  std::string report = compare_storages(exam, forward_part(exam, exam.subject.op), dense_form());
  // Each input in turn is made sparse, and then all of them.
  const size_t count = exam.subject.input_count();
  for (size_t chosen = 0; chosen <= count; ++chosen) {
    for (const Storage storage : {Storage::row_sparse, Storage::csr}) {
      Subject dense = dense_form();
      Subject sparse = dense_form();
      for (size_t i = 0; i < count; ++i) {
        const host::ValueType& type = dense.feeds[i].value.type();
        const bool fits =
            is_floating(type.dtype) &&
            (storage == Storage::csr ? type.shape.rank() == 2 : type.shape.rank() >= 1);
        if (fits && (chosen == i || chosen == count))
          sparse.feeds[i].value = thinned(exam.lab.memory, dense.feeds[i].value, storage);
      }
      if (report.empty()) report = compare_storages(exam, sparse, dense);
    }
  }
  return report;
}

std::string check_unread(const Exam& exam) {
  const Subject& subject = exam.subject;
  for (size_t f = 0; subject.fetches.size() > 1 && f < subject.fetches.size(); ++f) {
    Subject part{
        .net = subject.net, .constants = subject.constants, .fetches = {subject.fetches[f]}};
    Results results(subject.fetches.size());
    for (size_t other = 0; other < results.size(); ++other) {
      if (exam.baseline[other].type().kind == OPD_TENSOR)
        results[other].assign(exam.lab.memory, exam.baseline[other]);
    }
    results[f] = std::move(Trial(exam.lab, part).run(subject.feeds).front());
    const std::string report = disagreement(exam.lab, subject, results, exam.baseline);
    if (!report.empty()) return "with no other result read, " + report;
  }
  return "";
}

std::string check_constants(const Exam& exam) {
  const Subject& subject = exam.subject;
  const size_t count = subject.input_count();
  // Each input in turn is the only one that is no weight, among those that are not written.
  for (size_t fed = 0; count > 1 && fed < std::min<size_t>(count, 2); ++fed) {
    Subject frozen = conformance::forward_part(exam.lab, subject);
    for (size_t i = 0; i < count; ++i) {
      const std::string& name = subject.feeds[i].name;
      if (i != fed && std::ranges::count(subject.op.outputs, name) == 0)
        frozen.constants.push_back(name);
    }
    // Twice, for what is kept of the weights.
    Trial trial(exam.lab, frozen);
    trial.try_run(scrambled(exam.lab.memory, frozen.feeds));
    for (int run = 0; run < 2; ++run) {
      const std::string report =
          disagreement(exam.lab, frozen, trial.run(frozen.feeds), exam.baseline);
      if (!report.empty())
        return concat("with all inputs but '", subject.feeds[fed].name, "' constant, ", report);
    }
  }
  return "";
}

std::string check_reference(const Exam& exam) {
  if (exam.reference == nullptr) return "";
  return Oracle(exam.lab, exam.reference, exam.subject, exam.traits)
      .judge(exam.subject.feeds, exam.baseline, Inputs::rounded);
}

}  // namespace opdock::conformance
