// Short forms of the standard operators, for typed gradient makers.
#pragma once

#include "opdock/plugin.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock {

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

[[gnu::noinline]] inline Backward::Backward(const TypedGradient& g)
    : TypedGradient(g), dtype_(value(dy()).dtype()), forward_type_(abi()->type) {
  constexpr std::string_view kSuffix = "Gradient";
  forward_type_.erase(forward_type_.rfind(kSuffix), kSuffix.size());
}

[[gnu::noinline]] inline Backward::Blob Backward::operator()(const char* type, Blob a, Blob b,
                                                             Blob c) const {
  Names inputs{a, b, c};
  std::erase(inputs, nullptr);
  return emit(type, inputs, 1).front();
}

[[gnu::noinline]] inline Backward::Blob Backward::again(std::initializer_list<Blob> first_inputs,
                                                        Settings settings) const {
  Names given = inputs();
  given.resize(static_cast<size_t>(integer("forward_inputs")));
  for (size_t i = 0; i < first_inputs.size(); ++i) {
    if (first_inputs.begin()[i] != nullptr) given.at(i) = first_inputs.begin()[i];
  }
  return emit(forward_type_.c_str(), given, 1, settings, true).front();
}

[[gnu::noinline]] inline Backward::Blob Backward::number(double value) const {
  return scalar(*this, value, dtype_);
}

[[gnu::noinline]] inline Backward::Blob Backward::sizes(Blob blob, const Shape& axes) const {
  return axes.rank() == 0 ? list({}) : compute("Shape", {blob}, {{"axes", axes}});
}

[[gnu::noinline]] inline Backward::Blob Backward::join(const Names& parts, int64_t axis) const {
  return emit("Concat", parts, 2, {{"axis", axis}}).front();
}

[[gnu::noinline]] inline Backward::Blob Backward::reshape(Blob blob, const Names& sizes) const {
  return compute("Reshape", {blob, join(sizes)}, {{"allow_zero", 1}});
}

[[gnu::noinline]] inline Backward::Blob Backward::flat(Blob blob) const {
  return reshape(blob, {(*this)("Reshape", (*this)("Size", blob), list({1}))});
}

[[gnu::noinline]] inline Backward::Blob Backward::transpose(Blob blob, const Shape& axes) const {
  return compute("Transpose", {blob}, {{"axes", axes}});
}

[[gnu::noinline]] inline Backward::Blob Backward::sum(Blob blob, const Shape& axes) const {
  return compute("ReduceSum@2", {blob, list(axes)}, {{"keepdims", 0}, {"noop_with_empty_axes", 1}});
}

[[gnu::noinline]] inline Backward::Blob Backward::product(Blob a, bool trans_a, Blob b,
                                                          bool trans_b) const {
  return compute("MatMul@2", {a, b}, {{"trans_a", trans_a}, {"trans_b", trans_b}});
}

[[gnu::noinline]] inline Backward::Blob Backward::filled(double value, Blob like) const {
  return (*this)("Expand@2", number(value), (*this)("Shape", like));
}

[[gnu::noinline]] inline Backward::Blob Backward::only(Blob condition, Blob blob) const {
  return (*this)("Where@2", condition, blob, number(0));
}

[[gnu::noinline]] inline Backward::Blob Backward::is_zero(Blob blob) const {
  return (*this)("EQ@2", blob, scalar(*this, 0, value(blob).dtype()));
}

[[gnu::noinline]] inline Backward::Blob Backward::sum_like(Blob terms, Blob like) const {
  // Where nothing is broadcast, a view serves. It refuses sizes at which something is.
  const Shape shape = value(terms).shape();
  if (shape.is_known() && shape == value(like).shape()) return (*this)("ResizeLike", terms, like);
  const DType dtype = value(terms).dtype();
  if (dtype == DType::float64) return emit("AddGradient", {terms, terms, cast(like)}, 2).back();
  return converted(*this,
                   (*this)("SumReduceLike", converted(*this, terms, DType::float32),
                           converted(*this, like, DType::float32)),
                   dtype);
}

[[gnu::noinline]] inline Backward::Blob Backward::places_in(Blob blob) const {
  const auto whole = [&](double number) { return scalar(*this, number, DType::int64); };
  return (*this)("ResizeLike", (*this)("Range@2", whole(0), (*this)("Size", blob), whole(1)), blob);
}

[[gnu::noinline]] inline Backward::Blob Backward::add_at(Blob places, Blob terms, Blob like) const {
  const Blob sums = compute("ScatterElements@2", {flat(filled(0, like)), flat(places), flat(terms)},
                            {{"reduction", "add"}});
  return (*this)("ResizeLike", sums, like);
}

// For an operator whose result consists of elements of its first input.
inline void differentiate_copies(const Backward& b) {
  b.give(0, b.add_at(b.again({b.places_in(b.x())}), b.dy(), b.x()));
}

}  // namespace opdock
