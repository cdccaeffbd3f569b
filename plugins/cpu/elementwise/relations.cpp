// Operators on two broadcast operands of one dtype, beside the four of arithmetic.
#include <utility>

#include "compute/broadcast.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {
namespace {

void apply_to_pairs(const RunContext& c, TypedLoop loop, bool swaps = false) {
  const Tensor a = c.input(swaps ? 1 : 0);
  const Tensor b = c.input(swaps ? 0 : 1);
  broadcast(c, loop, BroadcastRule::as_numpy(a.shape(), b.shape()), a, b, c.output(0));
}

template <Relation R, bool Swaps = false>
void relate(const RunContext& c) {
  apply_to_pairs(c, relation_loop(R, c.input(0).dtype()), Swaps);
}

template <BitOperation Op>
void combine_bits(const RunContext& c) {
  apply_to_pairs(c, bits_loop(Op, size_of(c.input(0).dtype())));
}

template <class T, bool IsFloored>
T checked_remainder(T a, T b) {
  require(std::is_floating_point_v<T> || b != 0, "integer division by zero");
  return remainder_of(a, b, IsFloored);
}

template <class T, bool IsLeft>
T shifted(T a, T by) {
  if (static_cast<uint64_t>(static_cast<int64_t>(by)) >= 8 * sizeof(T))
    return static_cast<T>(!IsLeft && std::cmp_less(a, 0) ? -1 : 0);
  return IsLeft ? static_cast<T>(static_cast<uint64_t>(a) << by) : static_cast<T>(a >> by);
}

// A kernel that chooses its loop once.
template <TypedLoop (*Choose)(const KernelSetup&)>
struct PairKernel {
  explicit PairKernel(const KernelSetup& setup) : loop(Choose(setup)) {}
  void run(const RunContext& c) const { apply_to_pairs(c, loop); }
  TypedLoop loop;
};

TypedLoop remainder_loop(const KernelSetup& setup) {
  TypedLoop loop = nullptr;
  visit_wide_numbers(setup.input(0).dtype(), [&]<class T>(T) {
    loop = setup.flag("fmod") ? plain_loop<T, checked_remainder<T, false>>
                              : plain_loop<T, checked_remainder<T, true>>;
  });
  return loop;
}

TypedLoop shift_loop(const KernelSetup& setup) {
  const bool is_left = setup.choice("direction", {"LEFT", "RIGHT"}) == 0;
  TypedLoop loop = nullptr;
  visit_among<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      setup.input(0).dtype(), [&]<class T>(T) {
        loop = is_left ? plain_loop<T, shifted<T, true>> : plain_loop<T, shifted<T, false>>;
      });
  return loop;
}

template <bool GivesBools>
Definition& define_pair(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("A", "Any shape.")
      .input("B", "The dtype of A.")
      .output("Y", GivesBools ? "Bools, in the shape that A and B broadcast to."
                              : "The shape that A and B broadcast to.")
      .infer([](const InferContext& c) {
        c.expect_dtype(1, c.dtype(0));
        c.output(0, GivesBools ? DType::boolean : c.dtype(0),
                 BroadcastRule::as_numpy(c.shape(0), c.shape(1)).result);
      });
}

template <Relation R, bool Swaps = false>
void add_comparison(Registry& r, const char* name, const char* doc) {
  define_pair<true>(r, name, doc)
      .expand([](const Expansion& e) {
        if (!compute_on_string_numbers(e, 0)) widen_numbers(e);
      })
      .no_gradient();
  r.kernel<relate<R, Swaps>>(name, {kWideNumbers});
}

// Equal operands share the gradient.
void differentiate_extreme(const Backward& b) {
  const char* shares = b("Where@2", b("EQ@2", b.x(0), b.x(1)), b.number(0.5), b.number(1));
  const char* terms = b("Mul", b.dy(), shares);
  for (const int i : {0, 1}) {
    if (b.wants(i)) b.give(i, b.sum_like(b.only(b("EQ@2", b.x(i), b.y()), terms), b.x(i)));
  }
}

void differentiate_remainder(const Backward& b) {
  if (b.wants(0)) b.give(0, b.sum_like(b.dy(), b.x(0)));
  if (!b.wants(1)) return;
  const char* slope = b("Round@2", b("Div", b("Sub", b.y(), b.x(0)), b.x(1)));
  b.give(1, b.sum_like(b("Mul", b.dy(), slope), b.x(1)));
}

template <Relation R>
void add_extreme(Registry& r, const char* name, const char* doc) {
  define_pair<false>(r, name, doc)
      .may_run_in_place(0, 0)
      .may_run_in_place(1, 0)
      .elementwise()
      .expand(widen_numbers)
      .gradient(backward<differentiate_extreme>);
  r.kernel<relate<R>>(name, {kWideNumbers});
}

template <BitOperation Op>
void add_bits(Registry& r, const char* name, const char* doc) {
  define_pair<false>(r, name, doc).expand(widen_numbers).no_gradient();
  r.kernel<combine_bits<Op>>(name, {kWideIntegers | kBytes | kBool | DType::uint32});
}

void invert(const Expansion& e) {
  const DType dtype = e.input(0).dtype();
  const uint64_t ones = dtype == DType::boolean ? 1 : ~uint64_t{0};
  require(dtype != DType::none && !is_floating(dtype), "it takes bools or integers, not ", dtype);
  e.output(0, e.compute("Xor@2", {e.in(0), e.constant(dtype, {}, &ones)}));
}

}  // namespace

void add_relations(Registry& r) {
  add_comparison<Relation::equal>(r, "EQ@2", "A == B, also for strings.");
  add_comparison<Relation::less>(r, "LT@2", "A < B.");
  add_comparison<Relation::less_or_equal>(r, "LE@2", "A <= B.");
  add_comparison<Relation::less, true>(r, "GT@2", "A > B.");
  add_comparison<Relation::less_or_equal, true>(r, "GE@2", "A >= B.");
  add_extreme<Relation::maximum>(r, "Maximum@2", "The larger of A and B. NaN wins.");
  add_extreme<Relation::minimum>(r, "Minimum@2", "The smaller of A and B. NaN wins.");

  add_bits<BitOperation::both>(r, "And@2", "Of bools, or of each bit of integers.");
  add_bits<BitOperation::either>(r, "Or@2", "Of bools, or of each bit of integers.");
  add_bits<BitOperation::one>(r, "Xor@2", "Of bools, or of each bit of integers.");
  r.define("Not@2", "Of bools, or of each bit of integers.")
      .input("X", "Any shape.")
      .output("Y", "The shape of X.")
      .expand(invert)
      .no_gradient();

  define_pair<false>(r, "Remainder@2",
                     "What is left of A / B, with the sign of B. An integer B must not be 0.")
      .attribute("fmod", 0, "Take the sign of A instead, as C does.")
      .expand(widen_numbers)
      .gradient(backward<differentiate_remainder>);
  r.kernel<PairKernel<remainder_loop>>("Remainder@2", {kWideNumbers});

  define_pair<false>(
      r, "BitShift@2",
      "Shifts A by B bits. A negative B, or one of A's whole width, shifts all bits out.")
      .required("direction", AttributeType::text, "LEFT, or RIGHT, which keeps the sign.")
      .no_gradient();
  r.kernel<PairKernel<shift_loop>>("BitShift@2", {kIntegers});
}

}  // namespace opdock::cpu
