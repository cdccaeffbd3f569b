#include "train/quantized_tables.hpp"

#include "host/core/text.hpp"
#include "host/run/session.hpp"
#include "train/model/parameters.hpp"

namespace opdock::train {
namespace {

bool is_bag(const host::Operator& op) {
  return op.type == "SparseLengthsSum" || op.type == "SparseLengthsMean" ||
         op.type == "SparseLengthsWeightedSum";
}

bool is_row_lookup(const host::Operator& op) {
  const host::Attribute* axis = op.find("axis");
  return is_bag(op) ||
         (op.type == "Gather" && (axis == nullptr || axis->ints == std::vector<int64_t>{0}));
}

void add_other_uses(const host::Net& net, bool is_nested, std::set<std::string>& blobs) {
  blobs.insert(net.outputs.begin(), net.outputs.end());
  for (const host::Operator& op : net.operators) {
    const bool looks_up = !is_nested && is_row_lookup(op) && !op.inputs.empty();
    blobs.insert(op.inputs.begin() + (looks_up ? 1 : 0), op.inputs.end());
    blobs.insert(op.outputs.begin(), op.outputs.end());
    for (const host::Attribute& attribute : op.attributes) {
      for (const host::Net& nested : attribute.nets) add_other_uses(nested, true, blobs);
    }
  }
}

// The bits that it gets, or 0. Two numbers of 4 bits share a byte, so an odd row takes 8.
int bits_for(const host::Blob* table, int wanted) {
  if (table == nullptr || !table->is_frozen()) return 0;
  const host::ValueType& type = table->value().type();
  if (type.shape.rank() != 2 || (type.dtype != DType::float32 && type.dtype != DType::float16))
    return 0;
  const int64_t width = type.shape[1];
  const int bits = width % 2 == 0 ? wanted : 8;
  return width * bits / 8 + bits < width * size_of(type.dtype) ? bits : 0;
}

void quantize_table(host::Host& host, host::Workspace& workspace, const std::string& table,
                    const std::string& target, int bits) {
  host::Net net;
  net.operators.push_back(cast_to(DType::float32, table, target + "/float32"));
  net.add(concat("FloatToFused", bits, "BitRowwiseQuantized"), {target + "/float32"}, {target});
  host::Session session(
      host, workspace, std::move(net),
      {.fetches = {target}, .device = "cpu", .fallback = host::FallbackPolicy::allow});
  host::located([&] { return concat("quantizing '", table, "'"); }, [&] { session.run(); });
  host::Value result;
  session.take_output(target, result);
  workspace.set(target, std::move(result));
  workspace.at(target).freeze();
}

}  // namespace

host::Net with_quantized_tables(host::Host& host, host::Net net, host::Workspace& workspace,
                                int bits) {
  std::set<std::string> kept;
  add_other_uses(net, false, kept);
  std::set<std::string> done;
  for (host::Operator op : std::exchange(net.operators, {})) {
    const bool is_free = is_row_lookup(op) && !kept.contains(op.inputs.at(0));
    const int own_bits = is_free ? bits_for(workspace.find(op.inputs[0]), bits) : 0;
    if (own_bits == 0) {
      net.operators.push_back(std::move(op));
      continue;
    }
    const std::string table = std::exchange(op.inputs[0], op.inputs[0] + "/rowwise");
    if (done.insert(table).second) quantize_table(host, workspace, table, op.inputs[0], own_bits);
    if (is_bag(op)) {
      net.add(concat(op.type, "Fused", own_bits, "BitRowwise"), op.inputs, op.outputs);
      continue;
    }
    const std::string output = std::exchange(op.outputs.at(0), op.outputs[0] + "/rowwise");
    const DType dtype = workspace.get(table).type().dtype;
    const std::string wide = dtype == DType::float32 ? output : output + "/float32";
    net.operators.push_back(op);
    net.add(concat("Fused", own_bits, "BitRowwiseQuantizedToFloat"), op.outputs, {wide});
    if (wide != output) net.operators.push_back(cast_to(dtype, wide, output));
  }
  require(!done.empty(), "the model has no table that is only looked up in, and would shrink");
  return net;
}

}  // namespace opdock::train
