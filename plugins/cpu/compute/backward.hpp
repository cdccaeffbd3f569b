// What the typed gradient makers of this plugin build their operators with.
#pragma once

#include "opdock/plugin.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::cpu {

// Bits for Definition::gradient.
constexpr uint64_t inputs_at(std::initializer_list<int> positions) {
  uint64_t bits = 0;
  for (const int position : positions) bits |= uint64_t{1} << position;
  return bits;
}

// Its numbers have the dtype of the first output's gradient.
class Backward : public TypedGradient {
 public:
  using Blob = const char*;

  explicit Backward(const TypedGradient& g);

  Blob x(int input = 0) const { return forward_input(input); }
  Blob y() const { return forward_output(0); }
  Blob dy() const { return output_gradient(0); }
  bool is_given(int input) const { return *x(input) != '\0'; }
  int rank(Blob blob) const { return value(blob).rank(); }
  DType dtype() const { return dtype_; }

  Blob operator()(const char* type, Blob a, Blob b = nullptr, Blob c = nullptr) const;
  // The forward operator on other inputs. An input that is null stays as it is.
  Blob again(std::initializer_list<Blob> first_inputs, Settings settings = {}) const;

  Blob number(double value) const;
  Blob cast(Blob blob) const { return converted(*this, blob, dtype_); }
  Blob sizes(Blob blob, const Shape& axes) const;
  Blob join(const Names& parts, int64_t axis = 0) const;
  Blob reshape(Blob blob, const Names& sizes) const;
  Blob flat(Blob blob) const;
  Blob transpose(Blob blob, const Shape& axes) const;
  Blob sum(Blob blob, const Shape& axes) const;
  Blob product(Blob a, bool trans_a, Blob b, bool trans_b) const;
  Blob filled(double value, Blob like) const;
  // `blob` where the condition holds, and 0 elsewhere.
  Blob only(Blob condition, Blob blob) const;
  Blob is_zero(Blob blob) const;
  // Sums over the axes along which `like` has been broadcast.
  Blob sum_like(Blob terms, Blob like) const;

  // For an operator that copies elements: each element's place in the flattened tensor, and the
  // gradient of a tensor from the places that the operator has made of those.
  Blob places_in(Blob blob) const;
  Blob add_at(Blob places, Blob terms, Blob like) const;

 private:
  DType dtype_;
  std::string forward_type_;
};

template <void (*Make)(const Backward&)>
void backward(const TypedGradient& g) {
  Make(Backward(g));
}

// For an operator whose result consists of elements of its first input.
void differentiate_copies(const Backward& b);

}  // namespace opdock::cpu
