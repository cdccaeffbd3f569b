// The discrete Fourier transform.
#include <complex>
#include <numbers>

#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::extras {
namespace {

// Cooley and Tukey's, by decimation in frequency. A large prime factor takes quadratic time.
template <class T>
class Transform {
 public:
  using Complex = std::complex<T>;

  Transform(const RunContext& c, int64_t size, bool is_inverse)
      : size_(size), roots_(c.scratch<Complex>(size)) {
    const double turn = (is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(size);
    for (int64_t k = 0; k < size; ++k)
      roots_[k] = Complex(std::polar(1.0, turn * static_cast<double>(k)));
  }

  // Gives every `stride`th element of y. It overwrites x, and as much of `spare`.
  void run(Complex* x, Complex* y, Complex* spare, int64_t stride = 1) const {
    const int64_t count = size_ / stride;
    if (count == 1) return void(*y = *x);
    int64_t parts = 2;
    while (count % parts != 0) parts = parts * parts > count ? count : parts + 1;
    const int64_t each = count / parts;
    for (int64_t j = 0; j < each; ++j) {
      butterfly(x + j, spare + j, parts, each);
      for (int64_t q = 1; q < parts; ++q) {
        const Complex a = spare[q * each + j];
        const Complex b = roots_[j * q * stride];
        spare[q * each + j] = {a.real() * b.real() - a.imag() * b.imag(),
                               a.real() * b.imag() + a.imag() * b.real()};
      }
    }
    for (int64_t q = 0; q < parts; ++q)
      run(spare + q * each, y + q * stride, x + q * each, stride * parts);
  }

 private:
  // The transform of a prime number of elements, `step` apart. Opposite ones share their products.
  void butterfly(const Complex* x, Complex* y, int64_t parts, int64_t step) const {
    if (parts == 2) {
      y[0] = x[0] + x[step];
      y[step] = x[0] - x[step];
      return;
    }
    for (int64_t q = 0; 2 * q < parts; ++q) {
      Complex even = *x;
      Complex odd = 0;
      for (int64_t p = 1; 2 * p < parts; ++p) {
        const Complex root = roots_[p * q % parts * (size_ / parts)];
        even += root.real() * (x[p * step] + x[(parts - p) * step]);
        odd += root.imag() * (x[p * step] - x[(parts - p) * step]);
      }
      y[q * step] = even + Complex(-odd.imag(), odd.real());
      if (q > 0) y[(parts - q) * step] = even - Complex(-odd.imag(), odd.real());
    }
  }

  int64_t size_;
  Complex* roots_;
};

class Fourier {
 public:
  explicit Fourier(const Node& node)
      : is_inverse_(node.flag("inverse")), is_one_sided_(node.flag("onesided")) {}

  static void infer(const InferContext& c) {
    const Fourier self(c);
    c.expect_least_rank(0, 2);
    c.expect_count(2, 1, "a single axis");
    if (c.has_input(1)) known_size(c, 1);
    Shape shape = c.shape(0);
    const int last = shape.rank() - 1;
    const bool takes_real = !self.is_one_sided_ || !self.is_inverse_;
    const bool takes_complex = !self.is_one_sided_ || self.is_inverse_;
    require((takes_real && agree(shape[last], 1)) || (takes_complex && agree(shape[last], 2)),
            "the last axis of ", shape, " does not hold the numbers that it takes");
    if (known_integers(c, 2)) {
      const int axis = axis_of(c);
      const int64_t length = self.length_of(c, axis);
      shape[axis] = length != kUnknown && !takes_complex ? length / 2 + 1 : length;
    } else {
      shape = Shape::filled(shape.rank(), kUnknown);
    }
    c.output(0, c.dtype(0), shape.with(last, takes_real ? 2 : 1));
  }

  void run(const RunContext& c) const {
    if (c.input(0).dtype() == DType::float64) return run_in<double, double>(c);
    // The spectrum of a real signal has exact zeros, which float32 would blur.
    const bool is_complex = c.input(0).dim(c.input(0).rank() - 1) == 2 && !is_one_sided_;
    is_complex ? run_in<float, float>(c) : run_in<double, float>(c);
  }

 private:
  template <class T, class Stored>
  void run_in(const RunContext& c) const {
    using Complex = std::complex<T>;
    const Shape from = c.input(0).shape();
    const Shape to = c.output(0).shape();
    const int axis = axis_of(c);
    const int64_t length = length_of(c, axis);
    const int64_t inner = from.count(axis + 1, from.rank() - 1);
    const int64_t parts_in = from[from.rank() - 1];
    const int64_t parts_out = to[to.rank() - 1];
    const Transform<T> transform(c, length, is_inverse_);
    auto* room = c.scratch<Complex>(dim_product(length, int64_t{3} * c.thread_count()));
    c.parallel_for(
        from.count(0, axis) * inner, ceil_div(2048, length),
        [&](int64_t begin, int64_t end, int worker) {
          Complex* x = room + 3 * length * worker;
          for (int64_t line = begin; line < end; ++line) {
            const auto place = [&](const Shape& shape, int64_t k) {
              return (line / inner * shape[axis] + k) * inner + line % inner;
            };
            std::fill_n(x, length, 0);
            for (int64_t k = 0; k < std::min(from[axis], parts_out == 1 ? length / 2 + 1 : length);
                 ++k) {
              const Stored* number = c.in<Stored>(0) + place(from, k) * parts_in;
              x[k] = {number[0], parts_in == 2 ? number[1] : 0};
              if (parts_out == 1 && k > 0) x[length - k] = std::conj(x[k]);
            }
            transform.run(x, x + length, x + 2 * length);
            for (int64_t k = 0; k < to[axis]; ++k) {
              const Complex result = x[length + k] / (is_inverse_ ? static_cast<T>(length) : 1);
              Stored* number = c.out<Stored>(0) + place(to, k) * parts_out;
              number[0] = static_cast<Stored>(result.real());
              if (parts_out == 2) number[1] = static_cast<Stored>(result.imag());
            }
          }
        });
  }

  template <class Context>
  static int axis_of(const Context& c) {
    const int axis = canonical_axis(c.input(2).integer(0), c.input(0).rank());
    require(axis + 1 < c.input(0).rank(), "the last axis holds the parts of a complex number");
    return axis;
  }

  template <class Context>
  int64_t length_of(const Context& c, int axis) const {
    const int64_t size = c.input(0).dim(axis);
    if (c.has_input(1) ? !c.input(1).has_contents() : size == kUnknown) return kUnknown;
    const int64_t usual = is_one_sided_ && is_inverse_ ? 2 * (size - 1) : size;
    const int64_t length = c.has_input(1) ? c.input(1).integer(0) : usual;
    require(length > 0, "the signal's length should be positive, but is ", length);
    return length;
  }

  bool is_inverse_;
  bool is_one_sided_;
};

// The transform in the other direction, scaled.
void differentiate_fourier(const Backward& b) {
  const bool is_inverse = b.flag("inverse");
  const bool is_one_sided = b.flag("onesided");
  const char* axis = b("Reshape", converted(b, b.x(2), DType::int64), b.list({1}));
  const auto size = [&](const char* blob) { return b("Gather", b("Shape", blob), axis); };
  const auto resized = [&](const char* blob, const char* before, const char* length) {
    return b.compute(
        "Pad@2",
        {blob, b.join({before, b("Sub", b("Sub", length, size(blob)), before)}), "", axis});
  };
  const char* length = size(is_one_sided && !is_inverse ? b.x() : b.y());
  if (b.is_given(1)) length = b("Reshape", converted(b, b.x(1), DType::int64), b.list({1}));
  const char* back =
      b.compute("DFT@2", {b.dy(), length, axis},
                {{"inverse", !is_inverse}, {"onesided", is_inverse && is_one_sided}});
  if (is_inverse && is_one_sided) {
    // All but the first and the middle value stand for their mirror images too.
    const char* end = b("Div", b("Add", length, b.list({1})), b.list({2}));
    const char* inner = b.compute("Slice@2", {back, b.list({1}), end, axis});
    back = b("Add", back, resized(inner, b.list({1}), size(back)));
  }
  back = b(is_inverse ? "Div" : "Mul", resized(back, b.list({0}), size(b.x())), b.cast(length));
  b.give(0, b.compute("Slice@2", {back, b.list({0}), b.sizes(b.x(), {-1}), b.list({-1})}));
}

}  // namespace

void add_fourier(Registry& r) {
  r.define("DFT@2", "The discrete Fourier transform along one axis.")
      .input("X", "Its last axis holds a real number, or a real and an imaginary part.")
      .input("length", "The signal is cut to this, or filled up with zeros.",
             kSkippable | kReadByInference)
      .input("axis", "One integer.", kReadByInference)
      .output("Y", "Complex numbers, or real ones from a one-sided spectrum.")
      .attribute("inverse", 0, "Transform back, and divide by the length.")
      .attribute("onesided", 0,
                 "The signal is real, and the spectrum has only its first length / 2 + 1 values.")
      .expand(widen_floats)
      .infer(Fourier::infer)
      .gradient(backward<differentiate_fourier>, inputs_at({0}));
  r.kernel<Fourier>("DFT@2", {kFloat32 | kFloat64, kIndex});
}

}  // namespace opdock::extras
