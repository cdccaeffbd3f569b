// Kernels for elements of any dtype. `size` is an element's bytes.

// The walk's first operand is the source, and its second the target.
kernel void copy_strided(long count, struct Walk walk, TENSOR(outer_loops), int size,
                         TENSOR(source), TENSOR(target)) {
  OPEN(const struct Loop, outer_loops);
  OPEN(const uchar, source);
  OPEN(uchar, target);
  FOR_EACH(i, count) {
    const long3 at = walk_to(walk, outer_loops, i);
    store_bits(target, size, at.y, load_bits(source, size, at.x));
  }
}

// From [slabs, height, width] to [slabs, entries, width]. A negative row gives zeros.
kernel void gather_rows(long count, long height, long entries, long width, int size, TENSOR(table),
                        TENSOR(rows), TENSOR(y)) {
  OPEN(const uchar, table);
  OPEN(const long, rows);
  OPEN(uchar, y);
  FOR_EACH(i, count) {
    const long row = rows[i / width % entries];
    const long at = (i / width / entries * height + row) * width + i % width;
    store_bits(y, size, i, row < 0 ? 0 : load_bits(table, size, at));
  }
}

// `flags` start as 0. `value_bits` leaves out a float's sign.
kernel void flag_nonzero_rows(long count, long width, int size, ulong value_bits, TENSOR(x),
                              TENSOR(flags)) {
  OPEN(const uchar, x);
  OPEN(int, flags);
  FOR_EACH(i, count) {
    if ((load_bits(x, size, i) & value_bits) != 0) atomic_xchg(flags + i / width, 1);
  }
}

int kind_of(int dtype) { return dtype % 256; }
int bits_of(int dtype) { return dtype / 256; }

// Truncates and saturates; NaN gives 0.
long to_integer(float value, int dtype) {
  const bool is_signed = kind_of(dtype) == kSigned;
  const long most = ULONG_MAX >> (64 - bits_of(dtype) + is_signed);
  const long least = is_signed ? -most - 1 : 0;
  if (value >= (float)most) return most;
  return value > (float)least ? (long)value : isnan(value) ? 0 : least;
}

kernel void cast(long count, int from, int to, TENSOR(x), TENSOR(y)) {
  OPEN(const uchar, x);
  OPEN(uchar, y);
  const bool is_real = kind_of(from) == kFloating;
  const int spare_bits = kind_of(from) == kSigned ? 64 - bits_of(from) : 0;
  FOR_EACH(i, count) {
    const long integer = as_long(load_bits(x, bits_of(from) / 8, i) << spare_bits) >> spare_bits;
    const float real = is_real ? load_real(x, bits_of(from) == 16, i) : (float)integer;
    if (kind_of(to) == kBoolean) {
      y[i] = real != 0;
    } else if (kind_of(to) != kFloating) {
      store_bits(y, bits_of(to) / 8, i, is_real ? to_integer(real, to) : integer);
    } else if (bits_of(to) == 16) {
      vstore_half_rte(real, i, (global half*)y);
    } else {
      ((global float*)y)[i] = real;
    }
  }
}

// Add, Sub, Mul and Div of int32 or int64, which wrap around.
kernel void map_integers(int function, long count, struct Walk walk, TENSOR(outer_loops),
                         int is_wide, TENSOR(a), TENSOR(b), TENSOR(y), TENSOR(record),
                         uint zero_divisor) {
  OPEN(const struct Loop, outer_loops);
  OPEN(const uchar, a);
  OPEN(const uchar, b);
  OPEN(uchar, y);
  OPEN(Record, record);
  FOR_EACH(i, count) {
    const long3 at = walk_to(walk, outer_loops, i);
    const ulong left = load_index(a, is_wide, at.x);
    const ulong right = load_index(b, is_wide, at.y);
    if (function == kDivide && right == 0) {
      // Nothing is stored, so the zeros stay where they are even if `y` is `b`.
      if (claim_fault(record, zero_divisor)) {
        long first = 0;
        while (load_index(b, is_wide, first) != 0) ++first;
        record->numbers[0] = first;
      }
      continue;
    }
    ulong result = function == kAdd ? left + right : left - right;
    if (function == kMultiply || function == kDivide) result = left * right;
    if (function == kDivide && as_long(right) != -1) result = as_long(left) / as_long(right);
    store_bits(y, is_wide ? 8 : 4, i, result);
  }
}
