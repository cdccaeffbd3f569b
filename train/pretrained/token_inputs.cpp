#include "train/pretrained/token_inputs.hpp"

namespace opdock::train {

using host::Attribute;

std::string TokenInputs::add(const char* type, std::vector<std::string> inputs,
                             std::vector<Attribute> attributes) {
  host::Operator& op =
      net_.add(type, std::move(inputs), {concat(stem_, ++count_)}, std::move(attributes));
  if (op.type == "Concat") op.outputs.push_back(op.outputs[0] + "/sizes");
  return op.outputs[0];
}

std::string TokenInputs::cast(const std::string& blob, DType dtype) {
  return add("Cast@2", {blob}, {Attribute::text("to", std::string(name_of(dtype)))});
}

std::string TokenInputs::list(std::vector<int64_t> numbers) {
  const Attribute shape = Attribute::integers("shape", {std::ssize(numbers)});
  return add("GivenTensorInt64Fill", {},
             {shape, Attribute::integers("values", std::move(numbers))});
}

std::string TokenInputs::size(int64_t axis) {
  return add("Shape", {ids_}, {Attribute::integers("axes", {axis})});
}

std::string TokenInputs::like_ids(const std::string& blob) {
  return add("Expand@2", {blob, add("Shape", {ids_})});
}

std::string TokenInputs::positions() { return add("Range@2", {list({0}), size(1), list({1})}); }

void TokenInputs::set_ids(const std::string& ids, const std::string& lengths) {
  if (!ids_.empty()) return;
  ids_ = ids;
  lengths_ = lengths;
}

std::string TokenInputs::mask() {
  if (!mask_.empty()) return mask_;
  if (lengths_.empty()) return mask_ = like_ids(list({1}));
  const std::string ends =
      add("ExpandDims", {cast(lengths_, DType::int64)}, {Attribute::integers("dims", {1})});
  return mask_ = add("LT@2", {positions(), ends});
}

// Its first open dimension is the batch, and the others count earlier tokens.
std::string TokenInputs::empty_cache(const host::ValueType& type) {
  std::vector<std::string> sizes;
  bool has_batch = false;
  for (const int64_t dim : type.shape) {
    sizes.push_back(dim == kUnknown && !std::exchange(has_batch, true)
                        ? size(0)
                        : list({std::max<int64_t>(dim, 0)}));
  }
  return add("Expand@2", {cast(list({0}), DType::float32),
                          add("Concat", sizes, {Attribute::integer("axis", 0)})});
}

std::string TokenInputs::derive(const host::Port& port) {
  if (ids_.empty()) return "";
  if (port.name == "attention_mask") return mask();
  if (port.name == "token_type_ids") return like_ids(list({0}));
  if (port.name == "position_ids") return like_ids(positions());
  if (port.name == "cache_position") return positions();
  if (port.name == "use_cache_branch") return list({0});
  if (port.name.starts_with("past") && port.type && !port.type->has_open_rank)
    return empty_cache(*port.type);
  return "";
}

std::string TokenInputs::pooled(const std::string& blob, int rank, Pool pool) {
  const Attribute drops = Attribute::integer("keepdims", 0);
  if (pool == Pool::mean && rank == 4) return add("ReduceMean@2", {blob, list({2, 3})}, {drops});
  require(rank == 3, "'pool' takes an output of the shape [batch, tokens, size], not one of rank ",
          rank);
  if (ids_.empty() || pool == Pool::first) {
    const std::string chosen =
        pool == Pool::mean
            ? blob
            : add("Gather", {blob, list({pool == Pool::first ? 0 : -1})},
                  {Attribute::integer("axis", 1), Attribute::integer("wrap_indices", 1)});
    return add("ReduceMean@2", {chosen, list({1})}, {drops});
  }
  const std::string one = cast(list({1}), DType::float32);
  std::string shares = cast(mask(), DType::float32);
  if (pool == Pool::last) {
    const std::string remaining =
        add("CumSum@2", {shares, list({1})}, {Attribute::integer("reverse", 1)});
    shares = add("Mul", {shares, cast(add("EQ@2", {remaining, one}), DType::float32)});
  } else {
    shares = add("Div", {shares, add("Maximum@2", {add("ReduceSum@2", {shares, list({1})}), one})});
  }
  const Attribute middle = Attribute::integers("dims", {1});
  return add("Squeeze", {add("MatMul@2", {add("ExpandDims", {shares}, {middle}), blob})}, {middle});
}

}  // namespace opdock::train
