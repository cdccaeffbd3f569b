// The second versions of the reductions, and running sums. Floats take the reduction's own kernels
// where those serve; the rest is masks, counts and ids, which are small.
#include "opdock/standard/folds.hpp"

#include "compute/dtypes.hpp"
#include "opdock/cuda/fault.hpp"
#include "opdock/standard/reductions.hpp"
#include "reduce/reduction.hpp"
#include "reduce/teams.hpp"
#include "shape/loops.hpp"

namespace opdock::cuda {
namespace {

// A float would stop growing after 2^24 equal terms.
template <class T>
using FoldTotal = std::conditional_t<std::is_integral_v<T>, T, double>;

struct Folder {
  Fold fold;

  template <class T>
  __device__ T operator()(T a, T b) const {
    return fold_in(fold, a, b);
  }
};

struct FoldedAxes {
  Loops<1> kept;
  Loops<1> folded;
};

template <class T>
__global__ void fold_axes_kernel(Folder folder, const __grid_constant__ FoldedAxes axes,
                                 Teams teams, const T* x, T* y) {
  using Total = FoldTotal<T>;
  for (const int64_t at : teams.items(axes.kept.count())) {
    const bool exists = at < axes.kept.count();
    const int64_t start = axes.kept.offsets(at)[0];
    auto total = neutral_element<Total>(folder.fold);
    for (const int64_t term : teams.parts(exists ? axes.folded.count() : 0))
      total = folder(total, static_cast<Total>(widen(x[start + axes.folded.offsets(term)[0]])));
    total = teams.reduce(total, folder);
    if (folder.fold == Fold::mean && axes.folded.count() > 0)
      total /= static_cast<Total>(axes.folded.count());
    if (exists && teams.member() == 0) y[at] = narrow<T>(total);
  }
}

template <Fold Kind>
class FoldKernel {
 public:
  explicit FoldKernel(const KernelSetup& setup)
      : none_means_all_(!setup.flag("noop_with_empty_axes")) {}

  void run(const RunContext& c) const {
    const Shape from = c.input(0).shape();
    const Shape to = folded_shape(from, c.has_input(1) ? integers_in(c.input(1)) : Shape(),
                                  none_means_all_, true);
    const DType dtype = c.input(0).dtype();
    if (Kind != Fold::product && Kind != Fold::min && is_floating(dtype) &&
        dtype != DType::float64) {
      return reduce(c, Kind == Fold::max ? Reduction::max : Reduction::sum,
                    Array::of(c.input(0), from), Array::of(c.output(0), to),
                    Kind == Fold::mean ? mean_factor(from.count(), to.count()) : 1);
    }
    FoldedAxes axes;
    for (int axis = 0; axis < from.rank(); ++axis)
      (from[axis] == to[axis] ? axes.kept : axes.folded).add(from[axis], {from.count(axis + 1)});
    const Teams teams = Teams::for_steps(axes.folded.count());
    visit_numbers(dtype, [&]<class T>(T) {
      launch(c, fold_axes_kernel<T>, blocks_for(c, to.count(), teams.per_block()), Folder{Kind},
             axes, teams, in<T>(c, 0), out<T>(c, 0));
    });
  }

 private:
  bool none_means_all_;
};

struct RunningFold {
  Folder folder;
  Lines lines;
  bool is_exclusive;
  bool is_reversed;
};

// Each member of a team takes a piece of a line, and starts from the totals of the earlier pieces.
template <class T>
__global__ void running_fold_kernel(RunningFold running, Teams teams, InPlaceGuard guard,
                                    const T* x, T* y) {
  using Total = FoldTotal<T>;
  __shared__ Total of_pieces[kBlockSize];
  const Lines& lines = running.lines;
  const int64_t piece = ceil_div(lines.length, teams.size);
  const int64_t first = teams.member() * piece;
  for (const int64_t line : teams.items(lines.count)) {
    const int64_t end = line < lines.count ? min(first + piece, lines.length) : 0;
    const int64_t start = lines.start(line, lines.length);
    const auto place = [&](int64_t step) {
      return start + (running.is_reversed ? lines.length - 1 - step : step) * lines.stride;
    };
    const auto term = [&](int64_t step) { return static_cast<Total>(widen(x[place(step)])); };
    auto total = neutral_element<Total>(running.folder.fold);
    if (teams.size > 1) {
      Total own = total;
      for (int64_t step = first; step < end; ++step) own = running.folder(own, term(step));
      of_pieces[threadIdx.x] = own;
      __syncthreads();
      for (int back = teams.member(); back > 0; --back)
        total = running.folder(total, of_pieces[threadIdx.x - back]);
      __syncthreads();
    }
    for (int64_t step = first; step < end && !guard.forbids_writing(); ++step) {
      const Total before = total;
      total = running.folder(total, term(step));
      y[place(step)] = narrow<T>(running.is_exclusive ? before : total);
    }
  }
}

template <Fold Kind>
class Cumulative {
 public:
  explicit Cumulative(const KernelSetup& setup)
      : is_exclusive_(setup.flag("exclusive")), is_reversed_(setup.flag("reverse")) {}

  void run(const RunContext& c) const {
    const Lines lines(c.input(0).shape(), canonical_axis(c.input(1).integer(0), c.input(0).rank()));
    // Lines that lie side by side are read together by one thread each.
    const Teams teams = lines.stride >= kWarpSize ? Teams{1} : Teams::for_steps(lines.length / 4);
    visit_numbers(c.input(0).dtype(), [&]<class T>(T) {
      launch(c, running_fold_kernel<T>, blocks_for(c, lines.count, teams.per_block()),
             RunningFold{{Kind}, lines, is_exclusive_, is_reversed_}, teams,
             InPlaceGuard(c, out<T>(c, 0), in<T>(c, 0)), in<T>(c, 0), out<T>(c, 0));
    });
  }

 private:
  bool is_exclusive_;
  bool is_reversed_;
};

// A value along a line, or with the index -1 none.
template <class T>
struct Placed {
  FoldTotal<T> value;
  int64_t index;
};

// NaN wins.
struct MoreExtreme {
  bool is_max;
  bool takes_last;

  template <class P>
  __device__ P operator()(P a, P b) const {
    if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
    const auto beats = [&](auto x, auto y) {
      return (is_max ? x > y : x < y) ||
             (x != x && y == y);  // NOLINT(misc-redundant-expression): NaN
    };
    if (beats(a.value, b.value) || beats(b.value, a.value)) return beats(a.value, b.value) ? a : b;
    return (a.index > b.index) == takes_last ? a : b;
  }
};

template <class T>
__global__ void find_extremes_kernel(MoreExtreme better, Lines lines, Teams teams, const T* x,
                                     int64_t* y) {
  for (const int64_t line : teams.items(lines.count)) {
    const int64_t start = lines.start(line, lines.length);
    Placed<T> best{0, -1};
    for (const int64_t i : teams.parts(line < lines.count ? lines.length : 0))
      best = better(best, Placed<T>{widen(x[start + i * lines.stride]), i});
    best = teams.reduce(best, better);
    if (line < lines.count && teams.member() == 0) y[line] = best.index;
  }
}

template <bool IsMax>
struct ArgExtreme : AlongAxis {
  explicit ArgExtreme(const KernelSetup& setup)
      : AlongAxis(setup), takes_last(setup.flag("select_last_index")) {}

  void run(const RunContext& c) const {
    const Lines lines = lines_of(c.input(0));
    const Teams teams = Teams::for_steps(lines.length);
    visit_numbers(c.input(0).dtype(), [&]<class T>(T) {
      launch(c, find_extremes_kernel<T>, blocks_for(c, lines.count, teams.per_block()),
             MoreExtreme{IsMax, takes_last}, lines, teams, in<T>(c, 0), out<int64_t>(c, 0));
    });
  }

  bool takes_last;
};

}  // namespace

void add_folds(Registry& r) {
  const std::vector<DTypes> dtypes{kNumbers, kIndex};
  add_kernel<FoldKernel<Fold::sum>>(r, "ReduceSum@2", dtypes).capturable();
  add_kernel<FoldKernel<Fold::mean>>(r, "ReduceMean@2", dtypes).capturable();
  add_kernel<FoldKernel<Fold::product>>(r, "ReduceProd@2", dtypes).capturable();
  add_kernel<FoldKernel<Fold::max>>(r, "ReduceMax@2", dtypes).capturable();
  add_kernel<FoldKernel<Fold::min>>(r, "ReduceMin@2", dtypes).capturable();
  add_kernel<Cumulative<Fold::sum>>(r, "CumSum@2", dtypes).cpu_input(1).capturable();
  add_kernel<Cumulative<Fold::product>>(r, "CumProd@2", dtypes).cpu_input(1).capturable();
  add_kernel<ArgExtreme<true>>(r, "ArgMax@2", dtypes).capturable();
  add_kernel<ArgExtreme<false>>(r, "ArgMin@2", dtypes).capturable();
}

}  // namespace opdock::cuda
