// A team of threads takes a row, and reads it several times from the cache. Sums are taken about
// the row's first element, so that they stay accurate where the mean is far larger than the spread.
#include "norm/rows.hpp"

#include "compute/channel_sums.hpp"
#include "compute/packing.hpp"
#include "compute/row_teams.hpp"
#include "opdock/cuda/fault.hpp"

namespace opdock::cuda {
namespace {

// A standardised element is (x - centre - offset) inverse.
struct RowMoments {
  float centre;
  float offset;
  float inverse;

  __device__ float standardise(float x) const { return (x - centre - offset) * inverse; }
};

template <class T, int Width>
struct NormRows {
  RowTeams teams;
  int64_t width;
  RowNorm norm;
  Divider channels;
  const T* x;

  // Calls visit(position in the tensor, position among the scales, element) for this thread's part
  // of a row.
  template <class Visit>
  __device__ void each(int64_t row, const Visit& visit) const {
    const int64_t channel = channels.divide(teams.start(row, 1)).remainder;
    for (const int64_t item : teams.items(row)) {
      const int64_t at = row * width + item * Width;
      visit(at, norm.channels == 0 ? item * Width : channel, load_pack<Width>(x + at));
    }
  }
  __device__ int64_t next_scale(int64_t first, int step) const {
    return norm.channels == 0 ? first + step : first;
  }
  __device__ float scale(int64_t first, int step) const {
    return norm.scale.data == nullptr ? 1 : norm.scale[next_scale(first, step)];
  }

  template <class Term>
  __device__ float mean_of(int64_t row, const Term& term) const {
    double total = 0;
    each(row, [&](int64_t, int64_t, const Pack<T, Width>& values) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < Width; ++i) sum += term(widen(values[i]));
      total += sum;
    });
    return teams.reduce(static_cast<float>(total)) / static_cast<float>(width);
  }

  // The whole block calls it.
  __device__ RowMoments moments(int64_t row) const {
    RowMoments m{0, 0, 1};
    if (norm.is_centred) {
      m.centre = widen(x[teams.start(row, width)]);
      m.offset = mean_of(row, [&](float value) { return value - m.centre; });
    }
    const float variance =
        mean_of(row, [&](float value) { return m.standardise(value) * m.standardise(value); });
    m.inverse = 1 / sqrtf(variance + norm.epsilon);
    return m;
  }
};

template <class T, int Width>
__global__ void normalise_rows_kernel(const __grid_constant__ NormRows<T, Width> rows,
                                      InPlaceGuard guard, T* y) {
  const RowNorm& norm = rows.norm;
  for (const int64_t row : rows.teams.rows()) {
    const RowMoments m = rows.moments(row);
    if (guard.forbids_writing()) continue;
    rows.each(row, [&](int64_t at, int64_t first, Pack<T, Width> values) {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const float bias = norm.bias.data == nullptr ? 0 : norm.bias[rows.next_scale(first, i)];
        values[i] = narrow<T>(m.standardise(widen(values[i])) * rows.scale(first, i) + bias);
      }
      store_pack(y + at, values);
    });
    if (!rows.teams.leads(row)) continue;
    if (norm.means.data != nullptr) norm.means.set(row, m.centre + m.offset);
    if (norm.deviations.data != nullptr) norm.deviations.set(row, 1 / m.inverse);
    if (norm.inverse_deviations.data != nullptr) norm.inverse_deviations.set(row, m.inverse);
  }
}

__global__ void describe_empty_rows_kernel(FloatList deviations, float epsilon, int64_t count) {
  for (const int64_t row : grid_range(count)) deviations.set(row, sqrtf(epsilon));
}

struct NormSlopes {
  float plain;
  float along;  // each times the standardised element

  __device__ NormSlopes operator+(const NormSlopes& other) const {
    return {plain + other.plain, along + other.along};
  }
};

template <class T, int Width>
__global__ void differentiate_rows_kernel(const __grid_constant__ NormRows<T, Width> rows,
                                          const T* dy, T* dx, RowMoments* moments) {
  const FloatList& given = rows.norm.deviations;
  for (const int64_t row : rows.teams.rows()) {
    RowMoments m = rows.moments(row);
    if (given.data != nullptr && given.dtype == DType::float32)
      m.inverse = 1 / given[rows.teams.start(row, 1)];
    if (rows.teams.leads(row)) moments[row] = m;
    NormSlopes sums{};
    rows.each(row, [&](int64_t at, int64_t first, const Pack<T, Width>& values) {
      const Pack<T, Width> slopes = load_pack<Width>(dy + at);
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const float slope = widen(slopes[i]) * rows.scale(first, i);
        sums = sums + NormSlopes{slope, slope * m.standardise(widen(values[i]))};
      }
    });
    sums = rows.teams.reduce(sums);
    const float share = 1 / static_cast<float>(rows.width);
    rows.each(row, [&](int64_t at, int64_t first, const Pack<T, Width>& values) {
      Pack<T, Width> slopes = load_pack<Width>(dy + at);
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const float common = (sums.plain + m.standardise(widen(values[i])) * sums.along) * share;
        slopes[i] = narrow<T>((widen(slopes[i]) * rows.scale(first, i) - common) * m.inverse);
      }
      store_pack(dx + at, slopes);
    });
  }
}

template <class T>
struct AffineSlope {
  const T* x;
  const T* dy;
  const RowMoments* moments;
  Divider width;

  __device__ NormSlopes operator()(int64_t, int64_t at) const {
    const float slope = widen(dy[at]);
    return {slope, slope * moments[width.divide(at).quotient].standardise(widen(x[at]))};
  }
};

struct StoreAffineSlopes {
  FloatList dscale;
  FloatList dbias;

  __device__ void operator()(int64_t channel, const NormSlopes& sums) const {
    dscale.set(channel, sums.along);
    dbias.set(channel, sums.plain);
  }
};

template <class T, int Width>
NormRows<T, Width> rows_in(const RowNorm& norm, const Array& x) {
  return {RowTeams(x.shape[0], x.shape[1] / Width), x.shape[1], norm, Divider(norm.channels),
          x.data<T>()};
}

}  // namespace

void normalise_rows(const RunContext& c, const RowNorm& norm, const Array& x, const Array& y) {
  if (x.shape[1] == 0) {
    const int64_t count = norm.deviations.data == nullptr ? 0 : x.shape[0];
    return launch(c, describe_empty_rows_kernel, blocks_for(c, count), norm.deviations,
                  norm.epsilon, count);
  }
  visit_access(x.dtype, x.shape[1], {x.address, y.address},
               [&]<class T, int Width>(Access<T, Width>) {
                 const NormRows<T, Width> rows = rows_in<T, Width>(norm, x);
                 launch(c, normalise_rows_kernel<T, Width>, rows.teams.blocks(c), rows,
                        InPlaceGuard(c, y.address, x.address), y.data<T>());
               });
}

void differentiate_rows(const RunContext& c, const RowNorm& norm, const Array& x, const Array& dy,
                        const Array& dx, const FloatList& dscale, const FloatList& dbias) {
  const int64_t count = x.shape[0];
  const int64_t width = x.shape[1];
  auto* moments = scratch<RowMoments>(c, count);
  visit_access(x.dtype, width, {x.address, dy.address, dx.address},
               [&]<class T, int Width>(Access<T, Width>) {
                 const NormRows<T, Width> rows = rows_in<T, Width>(norm, x);
                 launch(c, differentiate_rows_kernel<T, Width>, rows.teams.blocks(c), rows,
                        dy.data<T>(), dx.data<T>(), moments);
               });
  if (dscale.data == nullptr) return;
  const ChannelLayout layout = norm.channels == 0
                                   ? ChannelLayout{count, width, 1}
                                   : ChannelLayout{count / norm.channels, norm.channels, width};
  visit_floats(x.dtype, [&]<class T>(T) {
    sum_channels<NormSlopes>(c, layout,
                             AffineSlope<T>{x.data<T>(), dy.data<T>(), moments, Divider(width)},
                             StoreAffineSlopes{dscale, dbias});
  });
}

}  // namespace opdock::cuda
