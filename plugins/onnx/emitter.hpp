// Collects the standard operators and the constants that a model becomes.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "tensors.hpp"

namespace opdock::onnx {

// A blob's name. An optional input that is left out has the empty one.
using Blob = std::string;
using Blobs = std::vector<Blob>;
using Integers = std::vector<int64_t>;

struct Argument {
  using Value =
      std::variant<int64_t, float, std::string, Integers, std::vector<float>,
                   std::vector<std::string>, const opd_net*, std::shared_ptr<const Elements>>;

  template <std::integral T>
  Argument(Text its_name, T number) : name(its_name), value(static_cast<int64_t>(number)) {}
  Argument(Text its_name, Text text) : name(its_name), value(std::string(text)) {}
  Argument(Text its_name, const char* text) : Argument(its_name, Text(text)) {}
  Argument(Text its_name, Value any) : name(its_name), value(std::move(any)) {}

  Text name;
  Value value;
};
using Arguments = std::vector<Argument>;

struct Emitted {
  std::string type;
  Blobs inputs;
  Blobs outputs;
  Arguments arguments;
  Text origin;
};

// What a function has emitted, as a net of its own.
struct NestedNet {
  const opd_net* net;
  Blobs read;  // of the blobs around it
  Blobs fetches;
};

class Emitter {
 public:
  explicit Emitter(const ReadContext& c) : c_(c) {}

  const ReadContext& context() const { return c_; }
  // Keeps one of the main graph's names from being given to anything else.
  void reserve(Text name) { names_.emplace(name); }
  Blob new_name(Text wish);

  // Equal small constants share one blob, so that equal computations on them can be told.
  Blob constant(DType dtype, const Shape& shape, Text bytes, Text wish = "constant");

  // Of the net that is being built.
  std::vector<Emitted>& nodes() { return nodes_; }
  // `build` emits nodes, and returns the blobs to fetch. `feeds` are the net's own.
  NestedNet nest(const Blobs& feeds, Text origin, const std::function<Blobs()>& build);
  void write_to(const NetBuilder& net) const;

  // ONNX's type of the blobs that stand for one that opdock has no dtype for.
  std::unordered_map<Blob, const ElementType*> short_types;

 private:
  const ReadContext& c_;
  std::unordered_set<std::string> names_;
  int64_t serial_ = 0;
  std::unordered_map<std::string, Blob> small_constants_;
  std::vector<Emitted> nodes_;
};

}  // namespace opdock::onnx
