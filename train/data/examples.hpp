// Parsed examples, a column for each feature, and how they become a net's inputs.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "host/core/workspace.hpp"
#include "plugins/features/encoding/cells.hpp"

namespace opdock::train {

using namespace features;

inline constexpr const char* kDataBlob = "data";
inline constexpr const char* kLabelBlob = "label";
inline constexpr const char* kLabelWeightsBlob = "label_weights";

enum class Layout {
  dense,      // [N, ...]
  csr,        // [N, ids]
  lists,      // all examples' ids, and their lengths
  sequences,  // int32 [T, N], padded with boundaries, and their lengths
};

struct Feature {
  std::string name;  // of its blob
  Layout layout = Layout::dense;
  DType dtype = DType::float32;
  Shape shape;      // of one dense example
  int64_t ids = 0;  // all ids or columns are below this; 0 if no table could hold them

  bool has_lengths() const { return layout == Layout::lists || layout == Layout::sequences; }
  std::string lengths_blob() const { return name == kDataBlob ? "lengths" : name + "_lengths"; }
};

enum class Task {
  classes,     // the label is int32 [N]
  numbers,     // float32 [N, outputs]
  next_token,  // int32 [T, N] with float32 weights, made from the first sequence feature
};

struct Schema {
  std::vector<Feature> features;
  Task task = Task::classes;
  int64_t outputs = 0;  // how many classes, numbers or tokens
  std::vector<std::string> class_names;
  bool has_example_weights = false;  // each example's label is then followed by a float32
  std::vector<float> class_weights;  // none, or one for each class

  // Whether the loss takes float32 [N] as the labels' weights.
  bool is_weighted() const { return has_example_weights || !class_weights.empty(); }
  // The position of the feature whose next token is predicted.
  size_t predicted_sequence() const;
  // The features' blobs, and those among them or the labels' whose size varies at one batch size.
  std::vector<std::string> input_blobs() const;
  std::vector<std::string> variable_blobs() const;
};

// One feature of some examples.
class Column {
 public:
  int64_t size() const { return std::ssize(ends_); }
  int64_t byte_size() const { return used_ + size() * 8; }
  std::span<const std::byte> bytes() const { return {bytes_.data(), static_cast<size_t>(used_)}; }
  std::span<const std::byte> operator[](int64_t example) const {
    return bytes().subspan(start(example), ends_[example] - start(example));
  }

  // Room for more of the current example, until the next call.
  template <class T>
  T* extend(int64_t count) {
    const int64_t at = std::exchange(used_, used_ + count * static_cast<int64_t>(sizeof(T)));
    if (used_ > std::ssize(bytes_)) bytes_.resize(used_ + used_ / 8 + 4096);
    return reinterpret_cast<T*>(bytes_.data() + at);
  }
  template <class T>
  void add(T element) {
    *extend<T>(1) = element;
  }
  void end_example() { ends_.push_back(used_); }

  void append(const Column& other, int64_t first, int64_t count);
  // Appends `count` examples, each of which is `example(i)`.
  template <class Example>
  void gather(int64_t count, const Example& example);
  void shrink_to_fit();
  // Keeps its memory.
  void clear() {
    used_ = 0;
    ends_.clear();
  }

 private:
  int64_t start(int64_t example) const { return example == 0 ? 0 : ends_[example - 1]; }

  std::vector<std::byte> bytes_;
  int64_t used_ = 0;
  std::vector<int64_t> ends_;
};

// What a csr feature's column holds.
struct SparseEntry {
  int32_t column;
  float value;
};

template <class T>
std::span<const T> elements_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

struct Examples;
struct ExamplePlace {
  const Examples* examples;
  int64_t index;
};

struct Examples {
  std::vector<Column> features;  // in the schema's order
  Column labels;                 // empty where none are read
  // When predicting: the positions of those that only keep the place of a row without values.
  std::vector<int64_t> placeholders;

  int64_t size() const { return features.empty() ? 0 : features.front().size(); }
  int64_t byte_size() const;
  void append(const Examples& other, int64_t first, int64_t count);
  void gather(std::span<const ExamplePlace> places);
  void shrink_to_fit();
  void clear();
};

// How much some examples count in a mean loss: their number, or that of their predicted tokens.
int64_t weight_of(const Schema& schema, const Examples& examples, int64_t first, int64_t count);

// Puts the examples, with their labels if there are any, into blobs on the CPU. Their memory is
// reused.
void feed(const Schema& schema, const Examples& examples, host::Workspace& workspace,
          host::Allocator& allocator);

}  // namespace opdock::train
