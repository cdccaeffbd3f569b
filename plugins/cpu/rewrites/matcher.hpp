// What the rewrites of this folder match with. They replace only the last node of a pattern, and
// leave it to the host to drop the others.
#pragma once

#include "opdock/plugin.hpp"
#include "opdock/replacement.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::cpu {

// The rewrites' priorities. The negative ones come after other plugins' rewrites, which so see the
// operators that the net has.
enum RewriteOrder : int {
  kWidening = 100,
  kBeforeConvolutions = 5,
  kRecognition = -10,
  kLayouts = -20,
  kCaches = -25,
  kProducts = -30,
  kElementwisePasses = -40,
  kSharedInputs = -50
};

class Matcher {
 public:
  // It matches on the CPU, and on the devices that have a kernel for the operator `needed`.
  explicit Matcher(const RewriteContext& context, const char* needed = nullptr)
      : c(context), nodes(context), needed_(needed) {}

  // Whether a default kernel runs it, on dense tensors that broadcast as NumPy's do.
  bool is_plain(const Node& node) const;
  bool is(const Node& node, std::string_view type) const {
    return node.type() == type && is_plain(node);
  }
  bool gives_floats(const Node& node) const {
    const DType dtype = c.value(node.output_name(0)).dtype();
    return dtype == DType::float32 || (is_short_float(dtype) && suits_device(node, dtype));
  }

  // The blob that this one is a copy of, or itself.
  const char* source(const char* blob) const;
  bool same(const char* a, const char* b) const { return std::string_view(source(a)) == source(b); }
  // The plain node that writes a blob as its first output, if it is of that type, or of any.
  std::optional<Node> maker(const char* blob, std::string_view type = {}) const;
  // The position of a plain node that alone sees the blob.
  std::optional<int64_t> only_reader(const char* blob) const;
  // Of a node with two inputs.
  const char* other_input(const Node& node, const char* blob) const {
    return node.input_name(same(node.input_name(0), blob) ? 1 : 0);
  }
  // The value of a constant with one element.
  std::optional<double> number(const char* blob) const;
  bool is_near(const char* blob, double value) const;
  // Whether it has `columns` elements, all on its last axis, and at most this rank.
  bool is_row(const char* blob, int64_t columns, int rank, DType dtype = DType::float32) const;

  // A blob times a number, which is 1 unless a Mul or a Div by a constant gives the blob.
  struct Multiple {
    const char* blob;
    double factor;
  };
  Multiple as_multiple(const char* blob) const;
  // The axes that a Transpose takes, if one gives the blob.
  Shape permutation(const char* blob) const;

  const char* list(const Shape& numbers) const {
    return c.constant(DType::int64, {numbers.rank()}, numbers.begin());
  }
  const char* scalar(float value) const { return c.constant(DType::float32, {}, &value); }
  // X, in a plan that is made anew whenever the sizes of `a` and `b` on these axes differ. The
  // lists must outlive the replacement.
  const char* assuming_equal(const char* x, const char* a, std::span<const int64_t> a_axes,
                             const char* b, std::span<const int64_t> b_axes);

  // Puts the nodes in place of one, whose first output the blob `result` becomes.
  void replace(int64_t position, const char* result);
  void replace(int64_t position) { nodes.replace({&position, 1}); }

  const RewriteContext& c;
  Replacement nodes;

 private:
  bool suits_device(const Node& node, DType dtype) const {
    return needed_ != nullptr && node.device() != "cpu" && c.has_kernel(node, needed_, dtype);
  }

  const char* needed_;
};

inline bool is_about(double value, double wanted) {
  return std::abs(value - wanted) <= 2e-6 * std::abs(wanted);
}

// Calls Step(context).visit(position, node) for each plain node.
template <class Step>
void visit_plain_nodes(const RewriteContext& c) {
  Step step(c);
  for (int64_t position = 0; position < c.node_count(); ++position) {
    if (const Node node = c.node(position); step.is_plain(node)) step.visit(position, node);
  }
}

}  // namespace opdock::cpu
