#include "conformance/compare.hpp"

#include <cmath>
#include <cstring>

#include "host/core/sparse.hpp"

namespace opdock::conformance {
namespace {

template <class T>
bool matches(T actual, T expected, Tolerance tolerance) {
  if constexpr (std::is_integral_v<T>) {
    return actual == expected;
  } else {
    const auto a = convert<double>(actual);
    const auto e = convert<double>(expected);
    if (!std::isfinite(e)) return a == e || (std::isnan(a) && std::isnan(e));
    return std::abs(a - e) <= tolerance.absolute + tolerance.relative * std::abs(e);
  }
}

template <class T>
auto printable(T value) {
  if constexpr (ShortFloat<T>) {
    return static_cast<float>(value);
  } else {
    return +value;
  }
}

std::string compare_elements(const Tensor& actual, const Tensor& expected, Tolerance tolerance,
                             const char* noun) {
  if (actual.count() != expected.count()) {
    return concat("has ", actual.count(), " ", noun, "s, expected ", expected.count());
  }
  if (expected.count() == 0 ||
      std::memcmp(actual.bytes(), expected.bytes(), expected.byte_size()) == 0)
    return "";
  std::string report;
  // As bytes, since a bool that nothing wrote is neither true nor false.
  visit(expected.dtype() == DType::boolean ? DType::uint8 : expected.dtype(), [&]<class T>(T) {
    const auto* got = reinterpret_cast<const T*>(actual.bytes());
    const auto* wanted = reinterpret_cast<const T*>(expected.bytes());
    int64_t differing = 0;
    int64_t worst_at = 0;
    double worst = -1;
    for (int64_t i = 0; i < expected.count(); ++i) {
      if (matches(got[i], wanted[i], tolerance)) continue;
      if (differing++ == 0)
        report =
            concat(noun, " ", i, " is ", printable(got[i]), ", expected ", printable(wanted[i]));
      const double error = std::abs(convert<double>(got[i]) - convert<double>(wanted[i]));
      if (std::isnan(worst) || error <= worst) continue;
      worst = error;
      worst_at = i;
    }
    if (differing == 0) return;
    report += concat(" (", differing, " of ", expected.count(), " differ; the worst error is ",
                     static_cast<float>(worst), ", at ", worst_at, ")");
  });
  return report;
}

}  // namespace

std::string difference(const host::Value& actual, const host::Value& expected,
                       Tolerance tolerance) {
  if (actual.type() != expected.type()) {
    return concat("is ", actual.type(), ", expected ", expected.type());
  }
  const Tensor a = actual.tensor();
  const Tensor e = expected.tensor();
  if (expected.type().is_dense()) return compare_elements(a, e, tolerance, "element");
  std::string report = compare_elements(a.indices(), e.indices(), {}, "stored position");
  if (report.empty() && e.storage() == Storage::csr) {
    report = compare_elements(a.offsets(), e.offsets(), {}, "offset");
  }
  return report.empty() ? compare_elements(a.values(), e.values(), tolerance, "stored element")
                        : report;
}

host::Value densified(host::Allocator& allocator, const host::Value& value) {
  host::Value dense;
  if (value.type().is_dense()) return dense.assign(allocator, value), std::move(dense);
  host::check_structure(value);
  const Tensor sparse = value.tensor();
  dense = host::Value(allocator, sparse.dtype(), sparse.shape());
  std::byte* target = dense.tensor().bytes();
  std::fill_n(target, dense.tensor().byte_size(), std::byte{0});
  const bool is_csr = sparse.storage() == Storage::csr;
  const int64_t size = size_of(sparse.dtype()) * (is_csr ? 1 : sparse.shape().count(1));
  for (int64_t at = 0, row = 0; at < value.stored(); ++at) {
    while (is_csr && sparse.offsets().integer(row + 1) <= at) ++row;
    const int64_t position = sparse.indices().integer(at) + (is_csr ? row * sparse.dim(1) : 0);
    std::copy_n(sparse.values().bytes() + at * size, size, target + position * size);
  }
  return dense;
}

std::vector<double> numbers_of(host::Allocator& allocator, const host::Value& value) {
  if (value.type().kind != OPD_TENSOR) return {};
  if (!value.type().is_dense()) return numbers_of(allocator, densified(allocator, value));
  std::vector<double> numbers(value.tensor().count());
  visit(value.type().dtype, [&]<class T>(T) {
    std::ranges::transform(value.elements<T>(), numbers.begin(), convert<double, T>);
  });
  return numbers;
}

double largest_of(std::span<const double> numbers) {
  double largest = 0;
  for (const double number : numbers) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return largest;
}

}  // namespace opdock::conformance
