// Gives a product or a convolution the bias, the residual and the activation that follow it.
#include <optional>

#include "opdock/replacement.hpp"
#include "rewrites/names.hpp"

namespace opdock::cuda {
namespace {

// Grows from a node along the only readers of its result.
class Chain {
 public:
  Chain(const RewriteContext& c, int64_t position) : c_(c), positions_{position} {}

  // The other term of a sum that comes next, if `fits` takes it. Otherwise the empty name.
  template <class Fits>
  const char* take_term(const Fits& fits) {
    const std::optional<Node> sum = next();
    if (!sum || sum->input_count() != 2 ||
        !(sum->type() == "Sum" || (sum->type() == "Add" && !sum->flag("broadcast"))))
      return "";
    const char* other = sum->input_name(sum->input_name(0) == std::string_view(result()) ? 1 : 0);
    const Tensor term = c_.value(other);
    if (other == std::string_view(result()) || term.storage() != Storage::dense || !fits(term))
      return "";
    advance();
    return other;
  }

  const char* take_activation(bool takes_gelu) {
    const std::optional<Node> node = next();
    if (!node || (node->type() != "Relu" && (node->type() != "Gelu" || !takes_gelu))) return "none";
    advance();
    if (node->type() == "Relu") return "relu";
    return node->flag("fast_gelu") ? "fast_gelu" : "gelu";
  }

  void replace(const char* type, const Names& inputs, std::vector<Setting> settings,
               const std::optional<Node>& model = {}) const {
    if (positions_.size() == 1) return;
    Replacement fused(c_);
    fused.add(type, inputs, {result()}, std::move(settings), model);
    fused.replace(positions_);
  }

 private:
  const char* result() const { return c_.node(positions_.back()).output_name(0); }
  std::optional<Node> next() const {
    if (!c_.is_private(result())) return std::nullopt;
    const Node reader = c_.node(c_.readers(result()).front());
    const bool is_beside = reader.device_index() == c_.node(positions_.front()).device_index();
    return is_own_node(reader) && is_beside ? std::optional(reader) : std::nullopt;
  }
  void advance() { positions_.push_back(c_.readers(result()).front()); }

  const RewriteContext& c_;
  std::vector<int64_t> positions_;
};

void fuse_convolution(const RewriteContext& c, int64_t position, const Node& conv) {
  const Shape y = c.value(conv.output_name(0)).shape();
  Chain chain(c, position);
  Names inputs = inputs_of(conv);
  inputs.resize(3, "");
  inputs.push_back(
      chain.take_term([&](const Tensor& term) { return y.is_known() && term.shape() == y; }));
  chain.replace(kFusedConv, inputs, {{"activation", chain.take_activation(false)}}, conv);
}

void fuse_product(const RewriteContext& c, int64_t position, const Node& node) {
  const Tensor x = c.value(node.input_name(0));
  const Tensor y = c.value(node.output_name(0));
  const bool is_fc = node.type() == "FC";
  const bool multiplies_rows =
      is_fc ? canonical_axis(node.integer("axis"), x.rank()) == x.rank() - 1 &&
                  node.integer("axis_w") == 1
            : !node.flag("trans_a") && y.rank() == x.rank();
  if (!multiplies_rows || c.value(node.input_name(1)).rank() != 2) return;
  Chain chain(c, position);
  Names inputs = inputs_of(node);
  // A residual of a single row would be no bias at other sizes.
  if (!is_fc)
    inputs.push_back(chain.take_term([&](const Tensor& term) {
      return term.rank() == 1 && term.count() != kUnknown && term.count() == y.dim(-1);
    }));
  chain.replace(
      kFusedProduct, inputs,
      {{"trans_b", is_fc || node.flag("trans_b")}, {"activation", chain.take_activation(true)}});
}

void fuse_epilogues(const RewriteContext& c) {
  for (int64_t position = 0; position < c.node_count(); ++position) {
    const Node node = c.node(position);
    if (!is_own_node(node)) continue;
    if (node.type() == "Conv") fuse_convolution(c, position, node);
    if (node.type() == "FC" || node.type() == "BatchMatMul" || node.type() == "MatMul@2")
      fuse_product(c, position, node);
  }
}

}  // namespace

// After the standard plugin's recognition, which finds GELU and attention.
void add_epilogue_fusion(Registry& r) {
  r.rewrite<fuse_epilogues>(
      r.keep(concat(kDeviceName, ".fuse_epilogues")),
      "Fuses products and convolutions with the bias, residual and activation after them.", -30);
}

}  // namespace opdock::cuda
