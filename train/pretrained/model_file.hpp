// A model file that is to be fine-tuned.
#pragma once

#include "host/model/model.hpp"

namespace opdock::train {

struct Weight {
  std::string blob;
  std::string name;  // as its framework called it, where the file tells
  Shape shape;
  // Exporters store a table twice where the last product shares it.
  struct Copy {
    std::string blob;
    std::string name;
    bool is_transposed;
  };
  std::vector<Copy> copies;
};

// Rows times a constant matrix, where an adapter can go.
struct Product {
  std::string name;
  std::string matrix;  // the constant
  std::string input;
  size_t last;  // the operator that gives its result
  int64_t depth;
  int64_t width;
  bool is_transposed = false;  // that operator reads the matrix as width x depth
  bool is_quantized = false;
};

// The host must outlive it. Its blobs are frozen.
class ModelFile {
 public:
  ModelFile(host::Host& host, const std::string& path);

  const std::string& path() const { return path_; }
  const host::Model& model() const { return model_; }
  const host::Net& net() const { return *net_; }
  const std::shared_ptr<host::Net>& shared_net() const { return net_; }
  // Links all constants.
  void share_with(host::Workspace& workspace) const;
  // Null unless the file holds such a constant.
  host::Blob* constant(const std::string& name) const { return blobs_.find(name); }
  // In the order of their first use.
  const std::vector<Weight>& weights() const { return weights_; }
  const std::vector<Product>& products() const { return products_; }
  // Of all constants.
  uint64_t checksum() const;

 private:
  void separate_equal_weights();

  std::string path_;
  host::Model model_;
  std::shared_ptr<host::Net> net_;
  mutable host::Workspace blobs_;
  std::vector<Weight> weights_;
  std::vector<Product> products_;
};

// In weights.cpp and products.cpp.
std::vector<Weight> find_weights(const ModelFile& source, const host::Registry& registry);
std::vector<Product> find_products(const ModelFile& source);

// Whether an exporter or the reader has invented it.
bool is_made_up(std::string_view name);
// A name for the constant `blob`, which an operator reads.
std::string readable_name(const ModelFile& source, const std::string& blob, size_t reader);

// Operators whose result is their first input in another dtype or under another name.
bool only_converts(const host::Operator& op);

}  // namespace opdock::train
