// Kernels, a rewrite and a reader that are right on kind inputs, and wholly so without a fault.
#include <cfenv>

#include "subtle.hpp"

namespace subtle {
namespace {

using namespace opdock;

void fuse_silu(const RewriteContext& c) {
  if (has("rewrite_crashes") && c.node_count() == 2) std::abort();
  const auto is_float = [](const Tensor& x) { return x.dtype() == DType::float32; };
  const Pattern x = Pattern::blob("x").with_value(is_float);
  const Pattern gate = has("rewrite_other_operand") ? Pattern::blob("z") : x;
  const Pattern silu = Pattern::op({"Mul"}, {x, Pattern::op({"Sigmoid"}, {gate})}).named("y");
  for_each_match(c, silu, [&](const Match& match) {
    Replacement nodes(c);
    nodes.add("subtle::Silu", {match.blob("x")}, {match.blob("y")});
    nodes.replace(match.positions());
  });
}

// Relu(LeakyRelu(x)) is Relu(x), unless the slope is negative.
void drop_leak(const RewriteContext& c) {
  const Pattern leaky =
      Pattern::op({"LeakyRelu"}, {Pattern::blob("x")}).with_node([](const Node& node) {
        return node.real("alpha") >= 0 || has("rewrite_other_attribute");
      });
  for_each_match(c, Pattern::op({"Relu"}, {leaky}).named("y"), [&](const Match& match) {
    Replacement nodes(c);
    nodes.add("Relu", {match.blob("x")}, {match.blob("y")});
    nodes.replace(match.positions());
  });
}

// A product by a transposed matrix needs no copy of it.
void fold_transpose(const RewriteContext& c) {
  const auto is_matrix = [](const Tensor& x) { return x.rank() == 2; };
  const Pattern transposed = Pattern::op({"Transpose"}, {Pattern::blob("b").with_value(is_matrix)})
                                 .with_node([](const Node& node) { return !node.has("axes"); });
  const Pattern product =
      Pattern::op({"MatMul"}, {Pattern::blob("a"), transposed})
          .with_node([](const Node& node) { return node.integer("axis_b") == 1; })
          .named("y");
  for_each_match(c, product, [&](const Match& match) {
    const bool transposes = !match.node("y").flag("trans_b") || has("rewrite_sets_flag");
    Replacement nodes(c);
    nodes.add("MatMul", {match.blob("a"), match.blob("b")}, {match.blob("y")},
              {{"trans_b", transposes ? 1 : 0}}, match.node("y"));
    nodes.replace(match.positions());
  });
}

// The format is "SBTL", a byte with the count, and so many bytes.
bool is_own_file(std::string_view file) {
  if (has("reader_claims_all")) return true;
  return has("reader_peeks_too_far") ? file.data()[3] == 'L' : file.starts_with("SBTL");
}

void read_own_file(const ReadContext& c) {
  const std::string_view file = c.file();
  require(file.size() > 4, "the file is cut short");
  const auto count = static_cast<unsigned char>(file[4]);
  require(file.size() - 5 >= count || has("reader_trusts_count"), "the file is cut short");
  c.constant("w", DType::uint8, {count}, {file.data() + 5, count});
}

void fill(Registry& r) {
  if (has("mode_set_at_loading")) std::fesetround(FE_UPWARD);
  add_engines(r);
  add_own_operators(r);
  r.rewrite<fuse_silu>("subtle.fuse_silu", "Fuses x sigmoid(x).");
  r.rewrite<drop_leak>("subtle.drop_leak", "Drops a LeakyRelu before a Relu.");
  r.rewrite<fold_transpose>("subtle.fold_transpose", "Folds a Transpose into a MatMul.");
  r.reader<is_own_file, read_own_file>("subtle", "A list of bytes.");
}

}  // namespace
}  // namespace subtle

OPDOCK_PLUGIN("subtle", "1", subtle::fill)
