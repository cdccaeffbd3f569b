// The products with constant matrices, in floats or quantized.
#include <unordered_map>

#include "train/pretrained/model_file.hpp"

namespace opdock::train {
namespace {

using host::Operator;

int64_t integer_of(const Operator& op, std::string_view name) {
  const host::Attribute* attribute = op.find(name);
  return attribute == nullptr || attribute->ints.empty() ? 0 : attribute->ints.front();
}

class ProductSearch {
 public:
  explicit ProductSearch(const ModelFile& source)
      : source_(source), operators_(source.net().operators) {}

  std::vector<Product> run() {
    std::vector<Product> products;
    for (size_t position = 0; position < operators_.size(); ++position) {
      if (std::optional<Product> product = product_at(position)) {
        product->name = name_of(product->matrix, position);
        products.push_back(std::move(*product));
      }
      for (const std::string& blob : operators_[position].outputs) writers_[blob] = position;
    }
    return products;
  }

 private:
  const Operator* writer_of(const std::string& blob) const {
    const auto found = writers_.find(blob);
    return found == writers_.end() ? nullptr : &operators_[found->second];
  }

  std::string name_of(const std::string& matrix, size_t position) const {
    for (const Weight& weight : source_.weights()) {
      if (weight.blob == matrix) return weight.name;
      const auto copy = std::ranges::find(weight.copies, matrix, &Weight::Copy::blob);
      if (copy != weight.copies.end()) return copy->name;
    }
    return readable_name(source_, matrix, position);
  }

  // Goes back from the second input to a constant matrix.
  bool find_matrix(const Operator& op, Product& product) const {
    bool is_turned = product.is_transposed;
    product.matrix = op.inputs.at(1);
    while (const Operator* writer = writer_of(product.matrix)) {
      const bool dequantizes = writer->type == "DequantizeLinear@2";
      const host::Attribute* axes = writer->find("axes");
      if (writer->type == "Transpose") {
        is_turned ^= axes == nullptr || axes->ints != std::vector<int64_t>{0, 1};
      } else if (!dequantizes && !only_converts(*writer)) {
        return false;
      }
      if (writer->inputs.at(0) == product.matrix) return false;
      product.is_quantized |= dequantizes;
      product.matrix = writer->inputs[0];
    }
    const host::Blob* blob = source_.constant(product.matrix);
    if (blob == nullptr || blob->value().shape().rank() != 2) return false;
    product.depth = blob->value().shape()[is_turned ? 1 : 0];
    product.width = blob->value().shape()[is_turned ? 0 : 1];
    return true;
  }

  // A dynamically quantized product starts before its quantizer, and ends with its scales.
  bool find_ends(Product& product) const {
    const Operator* quantizer = writer_of(product.input);
    if (quantizer == nullptr || quantizer->type != "DynamicQuantizeLinear@2") return false;
    product.input = quantizer->inputs[0];
    for (size_t next = product.last + 1; next < operators_.size(); ++next) {
      if (std::ranges::count(operators_[next].inputs, operators_[product.last].outputs[0]) == 0)
        continue;
      product.last = next;
      if (!only_converts(operators_[next])) return operators_[next].type == "Mul";
    }
    return false;
  }

  std::optional<Product> product_at(size_t position) const {
    const Operator& op = operators_[position];
    if (op.inputs.size() < 2) return std::nullopt;
    Product product{.input = op.inputs[0], .last = position};
    bool is_found = false;
    if (op.type == "MatMul@2" || op.type == "FC") {
      product.is_transposed = op.type == "FC" || integer_of(op, "trans_b") != 0;
      is_found = integer_of(op, "trans_a") == 0 && find_matrix(op, product);
    } else if (op.type == "MatMulInteger@2") {
      product.is_quantized = true;
      is_found = find_matrix(op, product) && find_ends(product);
    } else if (op.type == "MatMulNBits@2") {
      product.is_quantized = true;
      product.matrix = op.inputs[1];
      product.depth = integer_of(op, "K");
      product.width = integer_of(op, "N");
      is_found = source_.constant(product.matrix) != nullptr;
    }
    return is_found ? std::optional(std::move(product)) : std::nullopt;
  }

  const ModelFile& source_;
  const std::vector<Operator>& operators_;
  std::unordered_map<std::string, size_t> writers_;
};

}  // namespace

std::vector<Product> find_products(const ModelFile& source) { return ProductSearch(source).run(); }

}  // namespace opdock::train
