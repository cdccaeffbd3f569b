// Layers in which features meet: pairwise products, factorization machines and cross networks.
#include "train/model/layers.hpp"

namespace opdock::train {
namespace {

using host::Attribute;

// The blobs of the layer's inputs, which are a vector for each example.
std::vector<std::string> input_vectors(NetBuilder& b, bool are_alike) {
  require(!are_alike || b.inputs().size() > 1, "the layer takes two or more 'inputs'");
  std::vector<std::string> blobs;
  for (const Flow& input : b.inputs()) {
    const host::ValueType& type = b.type_of(input.blob);
    require(input.layout == Layout::dense && type.shape.rank() == 2, "'", input.blob,
            "' is no vector for each example; ids need an EmbeddingBag first");
    const int64_t size = b.type_of(b.inputs().front().blob).shape[1];
    require(!are_alike || type.shape[1] == size, "'", b.inputs().front().blob, "' has the size ",
            size, ", but '", input.blob, "' has ", type.shape[1]);
    blobs.push_back(input.blob);
  }
  return blobs;
}

std::string side_by_side(NetBuilder& b, std::vector<std::string> blobs, bool adds_axis = false) {
  return b.add(
      {"Concat",
       std::move(blobs),
       {b.name("joined"), b.name("sizes")},
       {Attribute::integer("axis", 1), Attribute::integer("add_axis", adds_axis ? 1 : 0)}});
}

}  // namespace

Layer pairwise_products_layer() {
  return [](NetBuilder& b) {
    const std::string stack = side_by_side(b, input_vectors(b, true), true);
    const std::string all =
        b.add({"BatchMatMul", {stack, stack}, {b.name("all")}, {Attribute::integer("trans_b", 1)}});
    const int64_t count = std::ssize(b.inputs());
    std::vector<int64_t> below;
    for (int64_t row = 1; row < count; ++row) {
      for (int64_t column = 0; column < row; ++column) below.push_back(row * count + column);
    }
    const std::string flat = b.add({"Flatten", {all}, {b.name("flat")}});
    const std::string pairs = b.add({"GivenTensorIntFill",
                                     {},
                                     {b.name("pairs")},
                                     {Attribute::integers("shape", {std::ssize(below)}),
                                      Attribute::integers("values", below)}});
    return Flow{b.add({"Gather", {flat, pairs}, {b.name()}, {Attribute::integer("axis", 1)}})};
  };
}

// The sum over all pairs is half of |the vectors' sum|^2 less their own squares.
Layer factorization_machine_layer() {
  return [](NetBuilder& b) {
    const std::vector<std::string> vectors = input_vectors(b, true);
    const auto squared = [&](const std::string& blob) {
      return b.add({"ReduceSum",
                    {b.add({"Sqr", {blob}, {blob + "/squares"}})},
                    {blob + "/squared"},
                    {Attribute::integers("axes", {1})}});
    };
    const std::string of_sum = squared(b.add({"Sum", vectors, {b.name("sum")}}));
    const std::string of_each = squared(side_by_side(b, vectors));
    const std::string twice = b.add({"Sub", {of_sum, of_each}, {b.name("twice")}});
    return Flow{b.add({"Scale", {twice}, {b.name()}, {Attribute::real("scale", 0.5F)}})};
  };
}

// Wang et al., 2020: DCN V2.
Layer cross_layer(int64_t depth, Size rank) {
  return [=](NetBuilder& b) {
    const std::vector<std::string> inputs = input_vectors(b, false);
    const std::string first = inputs.size() == 1 ? inputs.front() : side_by_side(b, inputs);
    const int64_t size = b.type_of(first).shape[1];
    std::string x = first;
    for (int64_t level = 1; level <= depth; ++level) {
      const std::string part = concat("level", level);
      Flow mixed{x};
      if (rank) mixed = apply_operator(b, part + "_down", {"FC"}, {mixed}, rank);
      mixed = apply_operator(b, part, {"FC"}, {mixed}, size);
      const std::string crossed = b.add({"Mul", {first, mixed.blob}, {b.name(part + "_crossed")}});
      x = b.add({"Add", {crossed, x}, {b.name(level == depth ? "" : part + "_sum")}});
    }
    return Flow{x};
  };
}

}  // namespace opdock::train
