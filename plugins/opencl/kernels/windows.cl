// Sliding windows. Images are planes of pixels with `inner` elements each: one with channels first,
// or all the channels with channels last. Gradients gather, so they need no atomics.

#define AXES(list) (long3)((list)[0], (list)[1], (list)[2])
#define FOR_BOX(at, begin, end)                      \
  for (at.x = (begin).x; at.x < (end).x; ++at.x)     \
    for (at.y = (begin).y; at.y < (end).y; ++at.y)   \
      for (at.z = (begin).z; at.z < (end).z; ++at.z)

long volume(long3 extent) { return extent.x * extent.y * extent.z; }
long flatten(long3 at, long3 extent) { return (at.x * extent.y + at.y) * extent.z + at.z; }
long3 unflatten(long pixel, long3 extent) {
  return (long3)(pixel / extent.z / extent.y % extent.x, pixel / extent.z % extent.y,
                 pixel % extent.z);
}
bool is_within(long3 at, long3 extent) {
  return at.x >= 0 && at.y >= 0 && at.z >= 0 && at.x < extent.x && at.y < extent.y &&
         at.z < extent.z;
}

// Where a tap of a channel is in a row of patches: by group, then in the order of the filters.
long patch_column(long channel, long tap, long taps, long group_channels, bool is_last) {
  const long own = channel % group_channels;
  return is_last ? (channel - own) * taps + tap * group_channels + own : channel * taps + tap;
}

// A row of `patches` for each output pixel. An item copies one channel of one patch.
kernel void unfold(long count, struct Windows w, long channels, long group_channels, long inner,
                   TENSOR(x), TENSOR(patches)) {
  OPEN(const float, x);
  OPEN(float, patches);
  const long3 size = AXES(w.size), taps = AXES(w.kernel_size), steps = AXES(w.steps);
  FOR_EACH(i, count) {
    const long row = i / channels;
    const long channel = i % channels;
    const long start = row / volume(steps) * channels * volume(size) +
                       (inner > 1 ? channel : channel * volume(size));
    const long3 corner = unflatten(row, steps) * AXES(w.stride) - AXES(w.head);
    long3 tap;
    FOR_BOX(tap, (long3)0, taps) {
      const long3 at = corner + tap * AXES(w.dilation);
      const long column =
          patch_column(channel, flatten(tap, taps), volume(taps), group_channels, inner > 1);
      patches[row * channels * volume(taps) + column] =
          is_within(at, size) ? x[start + flatten(at, size) * inner] : 0;
    }
  }
}

// The reverse: each element of `x` is the sum of its copies.
kernel void fold(long count, struct Windows w, long channels, long group_channels, long inner,
                 TENSOR(x), TENSOR(patches)) {
  OPEN(float, x);
  OPEN(const float, patches);
  const long3 size = AXES(w.size), taps = AXES(w.kernel_size), steps = AXES(w.steps);
  FOR_EACH(i, count) {
    const long image = i / volume(size) / channels;
    const long channel = (inner > 1 ? i : i / volume(size)) % channels;
    const long3 padded = unflatten(i / inner, size) + AXES(w.head);
    float sum = 0;
    long3 tap;
    FOR_BOX(tap, (long3)0, taps) {
      const long3 corner = padded - tap * AXES(w.dilation);
      const long3 step = corner / AXES(w.stride);
      const long3 miss = corner - step * AXES(w.stride);
      if ((miss.x | miss.y | miss.z) != 0 || !is_within(step, steps)) continue;
      const long row = image * volume(steps) + flatten(step, steps);
      sum += patches[row * channels * volume(taps) + patch_column(channel, flatten(tap, taps),
                                                                  volume(taps), group_channels,
                                                                  inner > 1)];
    }
    x[i] = sum;
  }
}

// The part of a window that is not padding.
typedef struct {
  long3 begin;
  long3 end;
} Box;

Box box_of(const struct Windows* w, long3 step) {
  const long3 corner = step * AXES(w->stride) - AXES(w->head);
  Box box;
  box.begin = clamp(corner, (long3)0, AXES(w->size));
  box.end = clamp(corner + AXES(w->kernel_size), box.begin, AXES(w->size));
  return box;
}

float divisor_of(const struct Windows* w, Box box, bool counts_padding) {
  return max(volume(counts_padding ? AXES(w->kernel_size) : box.end - box.begin), 1L);
}

kernel void pool(long count, struct Windows w, long inner, int reduction, int counts_padding,
                 TENSOR(x), TENSOR(y)) {
  OPEN(const float, x);
  OPEN(float, y);
  const long3 size = AXES(w.size), steps = AXES(w.steps);
  FOR_EACH(i, count) {
    const long start = i / inner / volume(steps) * volume(size) * inner + i % inner;
    const Box box = box_of(&w, unflatten(i / inner, steps));
    float maximum = volume(box.end - box.begin) == 0 ? -FLT_MAX : -INFINITY;
    LongSum sum = NO_SUM;
    long3 at;
    FOR_BOX(at, box.begin, box.end) {
      const float value = x[start + flatten(at, size) * inner];
      if (reduction == kSum) {
        add_term(&sum, value);
      } else {
        maximum = larger(maximum, value);
      }
    }
    y[i] = reduction == kSum ? total_of(&sum) / divisor_of(&w, box, counts_padding) : maximum;
  }
}

// Only a maximum reads `x` and `y`.
kernel void pool_gradient(long count, struct Windows w, long inner, int reduction,
                          int counts_padding, TENSOR(x), TENSOR(y), TENSOR(dy), TENSOR(dx)) {
  OPEN(const float, x);
  OPEN(const float, y);
  OPEN(const float, dy);
  OPEN(float, dx);
  const long3 size = AXES(w.size), steps = AXES(w.steps), stride = AXES(w.stride);
  FOR_EACH(i, count) {
    const long start = i / inner / volume(size) * volume(steps) * inner + i % inner;
    const long3 padded = unflatten(i / inner, size) + AXES(w.head);
    const long3 begin = max(padded - AXES(w.kernel_size) + stride, (long3)0) / stride;
    const long3 end = min(max(padded + stride, (long3)0) / stride, steps);
    float sum = 0;
    long3 step;
    FOR_BOX(step, begin, end) {
      const long at = start + flatten(step, steps) * inner;
      if (reduction == kSum) {
        sum += dy[at] / divisor_of(&w, box_of(&w, step), counts_padding);
      } else if (x[i] == y[at]) {
        sum += dy[at];
      }
    }
    dx[i] = sum;
  }
}
