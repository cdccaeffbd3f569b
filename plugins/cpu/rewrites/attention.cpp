// Recognises softmax(scale Q K^T + masks) V.
#include "opdock/standard/broadcast.hpp"
#include "opdock/standard/lists.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

// A score plus this is this, so filling with it and adding it are the same.
constexpr double kAbsorbingFill = -1e30;
constexpr uint32_t kZeroBits = 0;

class AttentionMatch : public Matcher {
 public:
  explicit AttentionMatch(const RewriteContext& context) : Matcher(context, "Attention@2") {}

  void visit(int64_t position, const Node& mixing) {
    if (mixing.type() != "BatchMatMul" || mixing.flag("trans_a") || mixing.flag("trans_b") ||
        !gives_floats(mixing))
      return;
    masks_.clear();
    factors_.clear();
    fill_.reset();
    const char* weights = mixing.input_name(0);
    const char* unguarded = without_nan_guard(weights);
    const std::optional<Node> softmax = maker(unguarded, "Softmax");
    const Shape scores = c.value(weights).shape();
    const int rank = scores.rank();
    if (!softmax || (rank != 3 && rank != 4) || !scores.is_known() ||
        c.value(unguarded).rank() != rank ||
        canonical_axis(softmax->integer("axis"), rank) != rank - 1 || c.is_observed(weights) ||
        c.is_observed(unguarded)) {
      return;
    }
    const std::optional<Node> product = find_product(softmax->input_name(0));
    if (!product || product->flag("trans_a") || c.value(product->output_name(0)).shape() != scores)
      return;
    const char* q = without_factors(product->input_name(0));
    const char* k = without_factors(product->input_name(1));
    const char* v = mixing.input_name(1);
    if (!fit(scores, q, k, v)) return;

    Names inputs{q,
                 product->flag("trans_b") ? k : untransposed(k),
                 v,
                 joined_masks(rank),
                 "",
                 "",
                 joined_factors()};
    nodes.add("Attention@2", inputs, {mixing.output_name(0)},
              {{"scale", 1.0},
               {"heads", rank == 3 ? 1 : 0},
               {"plain_softmax", 1},
               {"nan_to_zero", unguarded != weights}});
    replace(position);
  }

 private:
  // PyTorch's exporter writes Where(IsNaN(p), 0, p), for rows that are wholly masked.
  const char* without_nan_guard(const char* blob) const {
    const std::optional<Node> choice = maker(blob, "Where@2");
    if (!choice || number(choice->input_name(1)) != 0) return blob;
    const char* weights = choice->input_name(2);
    const std::optional<Node> negation = maker(choice->input_name(0), "Xor@2");
    const std::optional<Node> test = negation && number(negation->input_name(1)) == 1
                                         ? maker(negation->input_name(0), "EQ@2")
                                         : std::nullopt;
    return test && same(test->input_name(0), weights) && same(test->input_name(1), weights)
               ? weights
               : blob;
  }

  // A number, which may come from sizes, and divides or multiplies.
  struct Factor {
    const char* blob;
    bool divides;
  };

  const char* without_factors(const char* blob) {
    const std::optional<Node> node = maker(blob);
    if (!node || (node->type() != "Mul" && node->type() != "Div")) return blob;
    for (int side = 1; side >= (node->type() == "Div" ? 1 : 0); --side) {
      const Tensor factor = c.value(node->input_name(side));
      const char* rest = node->input_name(1 - side);
      if (factor.count() != 1 || !factor.has_contents() ||
          c.value(rest).rank() != c.value(blob).rank())
        continue;
      factors_.push_back({node->input_name(side), node->type() == "Div"});
      return without_factors(rest);
    }
    return blob;
  }

  // Goes back from the softmax's input, through masks and then factors.
  std::optional<Node> find_product(const char* blob) {
    constexpr size_t kMostMasks = 3;
    if (c.is_observed(blob)) return std::nullopt;
    const size_t factors = factors_.size();
    const std::optional<Node> node = maker(blob);
    if (node && node->type() == "Add" && masks_.size() < kMostMasks) {
      for (const int side : {0, 1}) {
        masks_.push_back(node->input_name(1 - side));
        if (const auto product = find_product(node->input_name(side))) return product;
        masks_.pop_back();
      }
      return std::nullopt;
    }
    for (int side = 1; node && node->type() == "Where@2" && side <= 2 && !fill_; ++side) {
      if (number(node->input_name(side)).value_or(0) > kAbsorbingFill) continue;
      fill_ = {*node, side};
      blob = node->input_name(3 - side);
    }
    const std::optional<Node> product = maker(without_factors(blob), "BatchMatMul");
    if (product && !c.is_observed(product->output_name(0))) return product;
    factors_.resize(factors);
    fill_.reset();
    return std::nullopt;
  }

  // Attention broadcasts less than the products and the sums do.
  bool fit(const Shape& scores, const char* q, const char* k, const char* v) const {
    const int rank = scores.rank();
    const auto leading = [&](const char* blob) { return c.value(blob).shape().slice(0, rank - 2); };
    const auto is_whole = [&](const char* blob) {
      return c.value(blob).rank() == rank && c.value(blob).shape().is_known();
    };
    const Shape batch = scores.slice(0, rank - 2);
    if (!is_whole(q) || !is_whole(k) || !is_whole(v) || leading(q) != batch ||
        leading(k) != leading(v) ||
        (leading(k) != batch && (rank == 3 || leading(k) != batch.with(1, 1))) ||
        batch[rank - 3] == 0) {
      return false;
    }
    Names masks = masks_;
    if (fill_) masks.push_back(fill_->first.input_name(0));
    return std::ranges::all_of(masks, [&](const char* mask) {
      const Tensor value = c.value(mask);
      return value.rank() >= 1 && value.dim(-1) == scores[rank - 1];
    });
  }

  const char* joined_masks(int rank) {
    const char* sum = nullptr;
    int sum_rank = 0;
    if (fill_) {
      const auto& [choice, side] = *fill_;
      Names inputs = inputs_of(choice);
      inputs[3 - side] = c.constant(c.value(inputs[side]).dtype(), {}, &kZeroBits);
      sum = nodes.compute("Where@2", inputs);
      sum_rank = std::max(c.value(inputs[0]).rank(), c.value(inputs[side]).rank());
    }
    for (auto mask = masks_.rbegin(); mask != masks_.rend(); ++mask) {
      sum = sum == nullptr ? *mask : nodes.compute("Add", {sum, *mask});
      sum_rank = std::max(sum_rank, c.value(*mask).rank());
    }
    if (sum == nullptr) return "";
    return rank == 3 && sum_rank == 3 ? nodes.compute("ExpandDims", {sum, list({1})}) : sum;
  }

  const char* joined_factors() {
    const char* product = scalar(1);
    for (const auto& [blob, divides] : factors_)
      product =
          nodes.compute(divides ? "Div" : "Mul",
                        {product, c.value(blob).dtype() == DType::float32
                                      ? blob
                                      : nodes.compute("Cast", {blob}, {{"to", DType::float32}})});
    return product;
  }

  // The keys, from a blob with their last two axes swapped.
  const char* untransposed(const char* blob) {
    const Shape shape = c.value(blob).shape();
    const int rank = shape.rank();
    if (const char* keys = around_matrices(blob)) return keys;
    axes_ = permutation(blob);
    const char* keys = axes_.rank() == 0 ? blob : maker(blob)->input_name(0);
    if (axes_.rank() == 0) axes_ = axis_range(0, rank);
    std::swap(axes_[rank - 2], axes_[rank - 1]);
    return axes_ == axis_range(0, rank) ? keys
                                        : nodes.compute("Transpose", {keys}, {{"axes", axes_}});
  }

  // PyTorch's exporter reshapes the keys to a list of matrices, transposes those, and reshapes
  // back.
  const char* around_matrices(const char* blob) {
    const std::optional<Node> outer = maker(blob, "Reshape");
    if (!outer || c.value(blob).rank() != 4 || permutation(outer->input_name(0)) != Shape{0, 2, 1})
      return nullptr;
    const char* matrices = maker(outer->input_name(0))->input_name(0);
    const std::optional<Node> inner = maker(matrices, "Reshape");
    if (!inner) return nullptr;
    const char* keys = inner->input_name(0);
    const Shape k = c.value(keys).shape();
    if (k.rank() != 4 || c.value(blob).shape() != Shape{k[0], k[1], k[3], k[2]} ||
        c.value(matrices).shape().slice(1) != k.slice(2))
      return nullptr;
    static constexpr int64_t kAll[] = {0, 1, 2, 3};
    static constexpr int64_t kSwapped[] = {0, 1, 3, 2};
    return assuming_equal(assuming_equal(keys, keys, kAll, blob, kSwapped), keys,
                          std::span(kAll).subspan(2), matrices, std::span(kAll).subspan(1, 2));
  }

  Names masks_;  // from the last that is added
  std::vector<Factor> factors_;
  std::optional<std::pair<Node, int>> fill_;  // a Where, and its input that hides
  Shape axes_;
};

}  // namespace

void add_attention_recognition(Registry& r) {
  r.recognition<visit_plain_nodes<AttentionMatch>>(
      "cpu.recognise_attention", "Turns attention that is spelt out into one operator.",
      kRecognition);
}

}  // namespace opdock::cpu
