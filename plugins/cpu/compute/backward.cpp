#include "compute/backward.hpp"

namespace opdock::cpu {

using Blob = Backward::Blob;

Backward::Backward(const TypedGradient& g)
    : TypedGradient(g), dtype_(value(dy()).dtype()), forward_type_(abi()->type) {
  constexpr std::string_view kSuffix = "Gradient";
  forward_type_.erase(forward_type_.rfind(kSuffix), kSuffix.size());
}

Blob Backward::operator()(const char* type, Blob a, Blob b, Blob c) const {
  Names inputs{a, b, c};
  std::erase(inputs, nullptr);
  return emit(type, inputs, 1).front();
}

Blob Backward::again(std::initializer_list<Blob> first_inputs, Settings settings) const {
  Names given = inputs();
  given.resize(static_cast<size_t>(integer("forward_inputs")));
  for (size_t i = 0; i < first_inputs.size(); ++i) {
    if (first_inputs.begin()[i] != nullptr) given.at(i) = first_inputs.begin()[i];
  }
  return emit(forward_type_.c_str(), given, 1, settings, true).front();
}

Blob Backward::number(double value) const { return scalar(*this, value, dtype_); }

Blob Backward::sizes(Blob blob, const Shape& axes) const {
  return axes.rank() == 0 ? list({}) : compute("Shape", {blob}, {{"axes", axes}});
}

Blob Backward::join(const Names& parts, int64_t axis) const {
  return emit("Concat", parts, 2, {{"axis", axis}}).front();
}

Blob Backward::reshape(Blob blob, const Names& sizes) const {
  return compute("Reshape", {blob, join(sizes)}, {{"allow_zero", 1}});
}

Blob Backward::flat(Blob blob) const {
  return reshape(blob, {(*this)("Reshape", (*this)("Size", blob), list({1}))});
}

Blob Backward::transpose(Blob blob, const Shape& axes) const {
  return compute("Transpose", {blob}, {{"axes", axes}});
}

Blob Backward::sum(Blob blob, const Shape& axes) const {
  return compute("ReduceSum@2", {blob, list(axes)}, {{"keepdims", 0}, {"noop_with_empty_axes", 1}});
}

Blob Backward::product(Blob a, bool trans_a, Blob b, bool trans_b) const {
  return compute("MatMul@2", {a, b}, {{"trans_a", trans_a}, {"trans_b", trans_b}});
}

Blob Backward::filled(double value, Blob like) const {
  return (*this)("Expand@2", number(value), (*this)("Shape", like));
}

Blob Backward::only(Blob condition, Blob blob) const {
  return (*this)("Where@2", condition, blob, number(0));
}

Blob Backward::is_zero(Blob blob) const {
  return (*this)("EQ@2", blob, scalar(*this, 0, value(blob).dtype()));
}

Blob Backward::sum_like(Blob terms, Blob like) const {
  // Where nothing is broadcast, a view serves. It refuses sizes at which something is.
  const Shape shape = value(terms).shape();
  if (shape.is_known() && shape == value(like).shape()) return (*this)("ResizeLike", terms, like);
  const DType dtype = value(terms).dtype();
  if (dtype == DType::float64) return emit("AddGradient", {terms, terms, cast(like)}, 2).back();
  return converted(*this, (*this)("SumReduceLike", converted(*this, terms, DType::float32), like),
                   dtype);
}

Blob Backward::places_in(Blob blob) const {
  const auto whole = [&](double number) { return scalar(*this, number, DType::int64); };
  return (*this)("ResizeLike", (*this)("Range@2", whole(0), (*this)("Size", blob), whole(1)), blob);
}

Blob Backward::add_at(Blob places, Blob terms, Blob like) const {
  const Blob sums = compute("ScatterElements@2", {flat(filled(0, like)), flat(places), flat(terms)},
                            {{"reduction", "add"}});
  return (*this)("ResizeLike", sums, like);
}

void differentiate_copies(const Backward& b) {
  b.give(0, b.add_at(b.again({b.places_in(b.x())}), b.dy(), b.x()));
}

}  // namespace opdock::cpu
