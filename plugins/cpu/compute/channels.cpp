#include "compute/channels.hpp"

#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "simd/arithmetic.hpp"
#include "simd/normalization.hpp"

namespace opdock::cpu {
namespace {

// With the channels last, so many rows are summed at a time.
constexpr int64_t kRowBlock = 128;

}  // namespace

void Channels::sum(const float* x, float* sums) const {
  reduce(c_, Reduction::sum, x, {outer, channels, inner}, sums, {1, channels, 1});
}

void Channels::sum_centred(const float* y, const float* x, const float* mean, float* sums) const {
  const ArithmeticLoops& loops = arithmetic_loops();
  const int64_t block = inner == 1 ? kRowBlock : 1;
  const int64_t blocks = inner == 0 || channels == 0 ? 0 : ceil_div(outer, block);
  auto* partial = c_.scratch<float>(blocks * channels);
  if (inner == 1) {
    for_each_row(c_, blocks, block * channels, [&](int64_t index) {
      float* own = partial + index * channels;
      std::fill_n(own, channels, 0.0F);
      for (int64_t at = index * block * channels;
           at < std::min((index + 1) * block, outer) * channels; at += channels) {
        map(loops.centred_product, {}, {own, y + at, x + at, mean}, {own}, channels);
      }
    });
  } else {
    const auto dot = row_loops().dot;
    for_each_row(c_, blocks * channels, inner, [&](int64_t plane) {
      partial[plane] = dot(x + plane * inner, mean[plane % channels], y + plane * inner, 0, inner);
    });
  }
  reduce(c_, Reduction::sum, partial, {blocks, channels}, sums, {1, channels});
}

void Channels::normalise(const float* x, const float* mean, const float* scale, const float* shift,
                         float* result, const float* y, const float* factor) const {
  if (inner == 0 || channels == 0) return;  // however many images there are
  const ArithmeticLoops& loops = arithmetic_loops();
  if (inner == 1) {
    return for_each_row(c_, outer, channels, [&](int64_t row) {
      const int64_t at = row * channels;
      y == nullptr ? map(loops.normalise, {}, {x + at, mean, scale, shift}, {result + at}, channels)
                   : map(loops.normalise_and_add, {}, {x + at, y + at, mean, scale, shift, factor},
                         {result + at}, channels);
    });
  }
  for_each_row(c_, outer * channels, inner, [&](int64_t plane) {
    const int64_t k = plane % channels;
    const int64_t at = plane * inner;
    y == nullptr ? map(loops.normalise_by_scalars, {mean[k], scale[k], shift[k]}, {x + at},
                       {result + at}, inner)
                 : map(loops.normalise_and_add_by_scalars, {mean[k], scale[k], shift[k], factor[k]},
                       {x + at, y + at}, {result + at}, inner);
  });
}

void Channels::take_column_moments(const float* x, int64_t rows, float* sums,
                                   Moments* moments) const {
  const ScalarLoop add = normalization_loops().add_deviation;
  float* squares = sums + channels;
  std::fill_n(sums, 2 * channels, 0.0F);
  for (int64_t row = 1; row < rows; ++row)
    map(add, {}, {sums, squares, x + row * channels, x}, {sums, squares}, channels);
  for (int64_t k = 0; k < channels; ++k) {
    moments[k] = std::isfinite(squares[k]) ? Moments::from({sums[k], squares[k]}, x[k], rows)
                                           : exact_moments(x + k, channels, rows);
  }
}

const Moments* Channels::moments(const float* x) const {
  const int64_t block = inner == 1 ? kRowBlock : 1;
  const int64_t blocks = inner == 0 || channels == 0 ? 0 : ceil_div(outer, block);
  auto* partial = c_.scratch<Moments>(std::max<int64_t>(blocks, 1) * channels);
  if (blocks == 0) {
    std::fill_n(partial, channels, Moments());
  } else if (inner == 1) {
    const int64_t room = round_up(2 * channels, 16);
    auto* sums = c_.scratch<float>(room * c_.thread_count());
    c_.parallel_for(
        blocks, rows_per_piece(block * channels), [&](int64_t begin, int64_t end, int worker) {
          for (int64_t i = begin; i < end; ++i) {
            take_column_moments(x + i * block * channels, std::min(block, outer - i * block),
                                sums + worker * room, partial + i * channels);
          }
        });
  } else {
    const RowLoops& loops = row_loops();
    for_each_row(c_, outer * channels, inner, [&](int64_t plane) {
      partial[plane] = moments_of(loops, x + plane * inner, inner);
    });
  }
  for (int64_t i = 1; i < blocks; ++i) {
    for (int64_t k = 0; k < channels; ++k) partial[k].merge(partial[i * channels + k]);
  }
  return partial;
}

void Channels::standardise(const float* x, const Moments* moments, const float* scale,
                           const float* bias, float* result) const {
  float* centre = vector();
  float* shift = vector();
  for (int64_t k = 0; k < channels; ++k) {
    centre[k] = moments[k].centre();
    shift[k] = bias[k] - moments[k].remainder() * scale[k];
  }
  normalise(x, centre, scale, shift, result);
}

void Channels::differentiate(const Standardisation& forward, const float* dy, float* dx,
                             float* dscale, float* dbias) const {
  sum(dy, dbias);
  sum_centred(dy, forward.x, forward.mean, dscale);
  float* on_x = vector();
  float* on_dy = vector();
  float* shift = vector();
  const float share = forward.has_own_statistics ? 1 / std::max(samples(), 1.0F) : 0;
  const Moments* exact = nullptr;
  for (int64_t k = 0; k < channels; ++k) {
    const float inverse = forward.inverse[k];
    float remainder = 0;
    if (forward.has_own_statistics && needs_remainder(forward.mean[k], inverse)) {
      if (exact == nullptr) exact = moments(forward.x);
      remainder = static_cast<float>(exact[k].mean - forward.mean[k]);
      dscale[k] -= remainder * dbias[k];
    }
    dscale[k] *= inverse;
    on_dy[k] = forward.scale[k] * inverse;
    on_x[k] = -on_dy[k] * inverse * dscale[k] * share;
    shift[k] = -on_dy[k] * dbias[k] * share - remainder * on_x[k];
  }
  normalise(forward.x, forward.mean, on_x, shift, dx, dy, on_dy);
}

}  // namespace opdock::cpu
