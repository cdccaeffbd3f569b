#include <cstring>

#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

void copy_elements(const RunContext& c, const Tensor& from, const MutableTensor& to) {
  parallel_copy(c, from.bytes(), to.bytes(), from.byte_size());
}

void copy_sparse(const RunContext& c, const Tensor& x) {
  const MutableTensor y = c.allocate(0, x.shape(), x.indices().count());
  copy_elements(c, x.values(), y.values());
  copy_elements(c, x.indices(), y.indices());
  if (x.storage() == Storage::csr) copy_elements(c, x.offsets(), y.offsets());
}

void to_dense(const RunContext& c, const Tensor& x) {
  const MutableTensor y = c.output(0);
  const auto* indices = x.indices().data<int64_t>();
  const int64_t width = x.shape().count(1);
  const int64_t size = size_of(x.dtype());
  zero(c, y);
  if (x.storage() == Storage::row_sparse) {
    return for_each_row(c, x.indices().count(), width, [&](int64_t at) {
      std::memcpy(y.bytes() + indices[at] * width * size, x.values().bytes() + at * width * size,
                  width * size);
    });
  }
  const auto* offsets = x.offsets().data<int64_t>();
  for_each_row(c, x.dim(0), 64, [&](int64_t row) {
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
      std::memcpy(y.bytes() + (row * width + indices[at]) * size, x.values().bytes() + at * size,
                  size);
    }
  });
}

template <class T>
bool is_nonzero(T value) {
  return convert<double>(value) != 0;
}

// The rows that a dense or row_sparse tensor stores.
template <class T>
struct StoredRows {
  const T* values;
  const int64_t* indices;
  int64_t count;
  int64_t width;

  explicit StoredRows(const Tensor& x)
      : values((x.storage() == Storage::dense ? x : x.values()).data<T>()),
        indices(x.storage() == Storage::dense ? nullptr : x.indices().data<int64_t>()),
        count(x.storage() == Storage::dense ? x.dim(0) : x.indices().count()),
        width(x.shape().count(1)) {}
  int64_t row(int64_t at) const { return indices == nullptr ? at : indices[at]; }
};

template <class T>
void dense_to_row_sparse(const RunContext& c, const Tensor& x, bool keeps_all) {
  const StoredRows<T> rows(x);
  auto* kept = c.scratch<int64_t>(rows.count);
  std::span<const int64_t> earlier;
  if (c.input_count() == 2 && c.input(1).storage() == Storage::row_sparse) {
    earlier = c.input(1).indices().elements<int64_t>();
  }
  int64_t count = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    const bool was_stored = !earlier.empty() && earlier.front() == row;
    if (was_stored) earlier = earlier.subspan(1);
    const T* values = rows.values + row * rows.width;
    if (keeps_all || was_stored || std::any_of(values, values + rows.width, is_nonzero<T>)) {
      kept[count++] = row;
    }
  }
  const MutableTensor y = c.allocate(0, x.shape(), count);
  std::copy_n(kept, count, y.indices().data<int64_t>());
  T* target = y.values().data<T>();
  for_each_row(c, count, rows.width, [&](int64_t at) {
    std::copy_n(rows.values + kept[at] * rows.width, rows.width, target + at * rows.width);
  });
}

template <class T>
void to_csr(const RunContext& c, const Tensor& x) {
  const StoredRows<T> rows(x);
  const MutableTensor y =
      c.allocate(0, x.shape(),
                 std::count_if(rows.values, rows.values + rows.count * rows.width, is_nonzero<T>));
  auto* offsets = y.offsets().data<int64_t>();
  auto* columns = y.indices().data<int64_t>();
  T* values = y.values().data<T>();
  int64_t count = 0;
  int64_t row = 0;
  for (int64_t at = 0; at < rows.count; ++at) {
    while (row <= rows.row(at)) offsets[row++] = count;
    for (int64_t column = 0; column < rows.width; ++column) {
      if (!is_nonzero(rows.values[at * rows.width + column])) continue;
      columns[count] = column;
      values[count++] = rows.values[at * rows.width + column];
    }
  }
  while (row <= x.dim(0)) offsets[row++] = count;
}

template <class T>
void csr_to_row_sparse(const RunContext& c, const Tensor& x) {
  const auto* offsets = x.offsets().data<int64_t>();
  int64_t count = 0;
  for (int64_t row = 0; row < x.dim(0); ++row) count += offsets[row + 1] > offsets[row] ? 1 : 0;
  const MutableTensor y = c.allocate(0, x.shape(), count);
  zero(c, y.values());
  for (int64_t row = 0, kept = 0; row < x.dim(0); ++row) {
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
      y.values().data<T>()[kept * x.dim(1) + x.indices().data<int64_t>()[at]] =
          x.values().data<T>()[at];
    }
    if (offsets[row + 1] > offsets[row]) y.indices().data<int64_t>()[kept++] = row;
  }
}

class CastStorage {
 public:
  explicit CastStorage(const KernelSetup& setup) : keeps_all_(setup.flag("keep_zero_rows")) {}

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const Storage to = c.output(0).storage();
    if (to == x.storage()) {
      return to == Storage::dense ? copy_elements(c, x, c.output(0)) : copy_sparse(c, x);
    }
    if (to == Storage::dense) return to_dense(c, x);
    visit(x.dtype(), [&]<class T>(T) {
      if (to == Storage::csr) return to_csr<T>(c, x);
      x.storage() == Storage::csr ? csr_to_row_sparse<T>(c, x)
                                  : dense_to_row_sparse<T>(c, x, keeps_all_);
    });
  }

 private:
  bool keeps_all_;
};

void check_rank(const Node& node, const Shape& shape) {
  const Storage storage = storage_named(node.text("stype"));
  require(storage == Storage::csr ? shape.rank() == 2
                                  : (storage == Storage::dense || shape.rank() >= 1),
          "the shape ", shape, " cannot be stored as ", storage);
}

Dispatch as_named(const StorageContext& c) {
  c.output(0, storage_named(c.text("stype")));
  return Dispatch::sparse;
}

void sparse_zeros(const RunContext& c) {
  const MutableTensor y = c.allocate(0, c.output(0).shape(), 0);
  if (y.storage() != Storage::row_sparse) zero(c, y.storage() == Storage::csr ? y.offsets() : y);
}

}  // namespace

void add_cast_storage(Registry& r) {
  r.define("cast_storage",
           "The same tensor in another storage type. Zero rows or elements are left out.")
      .input("X", "In any storage.")
      .input("earlier", "From dense to row_sparse, the rows that this stores are kept too.",
             kOptional)
      .output("Y", "The same values in the new storage.")
      .required("stype", AttributeType::text, "dense (or default), row_sparse or csr.")
      .attribute("keep_zero_rows", 0,
                 "From dense to row_sparse, store every row, as a weight must.")
      .role(OPD_ROLE_CONVERT_STORAGE)
      .infer([](const InferContext& c) {
        check_rank(c, c.shape(0));
        c.output_like(0, 0);
      })
      .storage(as_named)
      .gradient([](const GradientContext& g) { g.pass_gradient(0, g.output_gradient(0)); });
  r.kernel<CastStorage>("cast_storage", {kAnyDType}).sparse();

  r.define("SparseZeros", "float32 zeros that store nothing, such as an optimizer's first state.")
      .output("Y", "It stores no element.")
      .required("shape", AttributeType::integers, "The tensor's shape.")
      .attribute("stype", "row_sparse", "Or csr.")
      .infer([](const InferContext& c) {
        check_rank(c, given_shape(c.integers("shape")));
        c.output(0, DType::float32, given_shape(c.integers("shape")));
      })
      .storage(as_named)
      .no_gradient();
  r.kernel<sparse_zeros>("SparseZeros", {}).sparse();
}

}  // namespace opdock::cpu
