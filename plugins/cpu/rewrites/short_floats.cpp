// The CPU computes float16 and bfloat16 in float32. In a net with weights, this keeps the values so
// from operator to operator, which is quicker and more exact, and lets the other rewrites see them.
//
// A value that has been narrowed has a wide twin, which later nodes read in its place.
#include <map>

#include "attention/state.hpp"
#include "opdock/standard/widen.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

// Their own expansions round at every step, as ONNX defines them.
const Names& stepwise_operators() {
  static const Names kTypes{"Attention@2", "Softmax@2", "DequantizeLinear@2"};
  return kTypes;
}

bool is_among(std::string_view type, std::span<const char* const> types) {
  return std::ranges::count(types, type) > 0;
}

class ShortFloats : public Matcher {
 public:
  explicit ShortFloats(const RewriteContext& context)
      : Matcher(context), is_wanted_(has_weights()) {}

  void visit(int64_t position, const Node& node) {
    static constexpr std::array kMoving{"Concat",  "Copy",      "Expand@2",      "ExpandDims",
                                        "Flatten", "Gather",    "Pad@2",         "Reshape",
                                        "Slice@2", "Split",     "Squeeze",       "Tile@2",
                                        "Where@2", "Transpose", "CacheUpdate@2", kWriteState};
    if (!is_wanted_) return;
    if (node.type() == "Cast") return visit_cast(position, node);
    if (!is_short(node.output_name(0))) return;
    const auto has_twin = [&](const char* blob) { return twins_.contains(blob); };
    if (is_among(node.type(), stepwise_operators()) ||
        (is_among(node.type(), kMoving) && std::ranges::any_of(inputs_of(node), has_twin)))
      widen(position, node);
  }

 private:
  struct Twin {
    const char* blob;
    bool is_implicit;
  };

  bool has_weights() const {
    constexpr int64_t kLeastWeights = 4096;
    for (int64_t position = 0; position < c.node_count(); ++position) {
      for (const char* blob : inputs_of(c.node(position))) {
        if (c.value(blob).is_constant() && c.value(blob).count() >= kLeastWeights) return true;
      }
    }
    return false;
  }

  bool is_short(const char* blob) const {
    return c.value(blob).abi()->kind == OPD_TENSOR && is_short_float(c.value(blob).dtype());
  }

  // Whether the last bits of a value could change what a reader gives by much.
  bool is_compared(const char* blob) const {
    static constexpr std::array kSteplike{"Floor@2", "Ceil@2", "Round@2",
                                          "Sign",    "Sign@2", "Mod@2"};
    return std::ranges::any_of(c.readers(blob), [&](int64_t position) {
      const Node reader = c.node(position);
      return reader.output_count() == 0 || is_among(reader.type(), kSteplike) ||
             c.value(reader.output_name(0)).dtype() == DType::boolean;
    });
  }

  // A rounding that the net itself both makes and undoes is meant, and stays.
  void visit_cast(int64_t position, const Node& cast) {
    const char* x = cast.input_name(0);
    if (c.value(x).dtype() == DType::float32 && is_short(cast.output_name(0)))
      twins_[cast.output_name(0)] = {x, cast.flag("implicit")};
    const auto twin = twins_.find(x);
    if (!is_short(x) || !gives_floats(cast)) return;
    if (twin == twins_.end()) {
      twins_[x] = {cast.output_name(0), true};
    } else if ((twin->second.is_implicit || cast.flag("implicit")) &&
               !is_compared(cast.output_name(0))) {
      replace(position, twin->second.blob);
    }
  }

  void widen(int64_t position, const Node& node) {
    Names inputs = inputs_of(node);
    bool is_implicit = is_among(node.type(), stepwise_operators());
    for (const char*& blob : inputs) {
      if (const auto twin = twins_.find(blob); twin != twins_.end()) {
        is_implicit = is_implicit || twin->second.is_implicit;
        blob = twin->second.blob;
      } else if (is_short(blob)) {
        blob = nodes.compute("Cast", {blob}, {{"to", DType::float32}});
      }
    }
    // The state may be kept in any dtype.
    const bool narrows = node.type() != kWriteState;
    Names outputs = outputs_of(node);
    std::vector<std::pair<const char*, const char*>> made;
    for (const char*& blob : outputs) {
      if (narrows && is_short(blob)) blob = made.emplace_back(blob, c.temporary()).second;
    }
    nodes.add(node.abi()->type, inputs, outputs, {}, node);
    for (const auto& [narrow, wide] : made)
      nodes.add("Cast", {wide}, {narrow}, {{"to", c.value(narrow).dtype()}});
    if (!nodes.replace({&position, 1})) return;
    for (const auto& [narrow, wide] : made) twins_[narrow] = {wide, is_implicit};
  }

  bool is_wanted_;
  std::map<std::string_view, Twin> twins_;
};

}  // namespace

void add_short_floats(Registry& r) {
  r.rewrite<visit_plain_nodes<ShortFloats>>(
      "cpu.widen_floats",
      "In a net with weights, keeps float16 and bfloat16 values in float32 between operators.",
      kWidening, nullptr, stepwise_operators());
}

}  // namespace opdock::cpu
