// Gathering and scattering by coordinates. A first kernel turns the indices into places, which
// number the elements or the slices of the data.
#include "compute/dtypes.hpp"
#include "opdock/standard/scatter.hpp"
#include "segment/grouping.hpp"
#include "segment/row_moves.hpp"
#include "shape/loops.hpp"

namespace opdock::cuda {
namespace {

struct Places {
  IndexList list;  // one for a bad index is 0
  int64_t end;
  int64_t width;  // the elements at each
};

__global__ void place_elements_kernel(CheckedIndices indices,
                                      const __grid_constant__ Loops<1> others, int64_t size,
                                      int64_t stride, int64_t* places) {
  for (const int64_t position : grid_range(indices.count())) {
    int64_t index = 0;
    const bool is_good = indices.read(position, index);
    places[position] =
        is_good ? others.offsets(position)[0] + (index < 0 ? index + size : index) * stride : 0;
  }
}

class ElementPlaces {
 public:
  explicit ElementPlaces(const KernelSetup& setup)
      : axis_(canonical_axis(setup.integer("axis"), setup.input(0).rank())) {}

  Places find(const RunContext& c) const {
    const Shape data = c.input(0).shape();
    const IndexList indices = index_list(c.input(1));
    Loops<1> others;
    for (int axis = 0; axis < data.rank(); ++axis)
      others.add(c.input(1).dim(axis), {axis == axis_ ? 0 : data.count(axis + 1)});
    auto* places = scratch<int64_t>(c, indices.count);
    launch(c, place_elements_kernel, blocks_for(c, indices.count),
           CheckedIndices(c, indices, data[axis_], bad_index_message("index"), -data[axis_]),
           others, data[axis_], data.count(axis_ + 1), places);
    return {{places, indices.count, true}, data.count(), 1};
  }

 private:
  int axis_;
};

struct Tuples {
  IndexList coordinates;
  Divider each_batch;
  int length;
  int64_t sizes[kMaxRank];

  __device__ bool is_bad(int64_t at) const {
    return coordinates[at] < -sizes[at % length] || coordinates[at] >= sizes[at % length];
  }
};

__global__ void place_tuples_kernel(const __grid_constant__ Tuples tuples, Fault fault,
                                    int64_t count, int64_t* places) {
  for (const int64_t tuple : grid_range(count)) {
    int64_t place = tuples.each_batch.divide(tuple).quotient;
    for (int i = 0; i < tuples.length; ++i) {
      const int64_t size = tuples.sizes[i];
      const int64_t index = tuples.coordinates[tuple * tuples.length + i];
      if (index < -size || index >= size) {
        if (fault.claim()) {
          int64_t first = 0;  // which the CPU names
          while (!tuples.is_bad(first)) ++first;
          fault.describe(tuples.coordinates[first], tuples.sizes[first % tuples.length]);
        }
        place = 0;
        break;
      }
      place = place * size + (index < 0 ? index + size : index);
    }
    places[tuple] = place;
  }
}

class TuplePlaces {
 public:
  explicit TuplePlaces(const KernelSetup& setup)
      : batch_axes_(setup.find("batch_dims") != nullptr
                        ? static_cast<int>(setup.integer("batch_dims"))
                        : 0) {}

  Places find(const RunContext& c) const {
    static const std::string message = bad_coordinate_message("{0}", "{1}");
    const Shape data = c.input(0).shape();
    const Shape shape = c.input(1).shape();
    const int last = shape.rank() - 1;
    Tuples tuples{index_list(c.input(1)), Divider(shape.count(batch_axes_, last)),
                  static_cast<int>(shape[last])};
    std::copy_n(data.begin() + batch_axes_, tuples.length, tuples.sizes);
    const int64_t count = shape.count(0, last);
    auto* places = scratch<int64_t>(c, count);
    launch(c, place_tuples_kernel, blocks_for(c, count), tuples, Fault(c, message.c_str()), count,
           places);
    const int chosen = batch_axes_ + tuples.length;
    return {{places, count, true}, data.count(0, chosen), data.count(chosen)};
  }

 private:
  int batch_axes_;
};

template <class Finder>
struct GatherPlaces : Finder {
  using Finder::Finder;

  void run(const RunContext& c) const {
    const Places places = this->find(c);
    move_rows(c, {.source = address_of(c.input(0)),
                  .source_rows = places.end,
                  .target = address_of(c.output(0)),
                  .target_rows = places.list.count,
                  .row_size = places.width * size_of(c.input(0).dtype()),
                  .count = places.list.count,
                  .from = places.list});
  }
};

// The first of the updates of one place applies them all, in their order.
__global__ void scatter_places_kernel(SortedIndices sorted, Divider width, ScatterUpdate how,
                                      DType dtype, const opd_run_record* record,
                                      const void* updates, void* data) {
  if (has_fault(record)) return;
  for (const int64_t item : grid_range(sorted.count * width.divisor())) {
    const Divider::Result first = width.divide(item);
    if (!sorted.starts_run(first.quotient)) continue;
    visit_on_device(dtype, [&]<class T>(T) {
      T& element =
          static_cast<T*>(data)[sorted.indices[first.quotient] * width.divisor() + first.remainder];
      T held = element;
      for (int64_t at = first.quotient; at == first.quotient || !sorted.ends_run(at - 1); ++at) {
        const T update = static_cast<const T*>(
            updates)[sorted.positions[at] * width.divisor() + first.remainder];
        held = how == ScatterUpdate::replace ? update
                                             : narrow<T>(updated(how, widen(held), widen(update)));
      }
      element = held;
    });
  }
}

template <class Finder>
struct ScatterPlaces : Finder {
  explicit ScatterPlaces(const KernelSetup& setup) : Finder(setup), how(scatter_update(setup)) {}

  void run(const RunContext& c) const {
    const Places places = this->find(c);
    const MutableTensor y = c.output(0);
    copy_bytes(c, address_of(y), address_of(c.input(0)), y.byte_size());
    if (y.count() == 0) return;
    const SortedIndices sorted = sort_indices(c, places.list, {places.end});
    launch(c, scatter_places_kernel, blocks_for(c, sorted.count * places.width), sorted,
           Divider(places.width), how, y.dtype(), record_of(c), address_of(c.input(2)),
           address_of(y));
  }

  ScatterUpdate how;
};

template <class Finder>
void add_gather_and_scatter(Registry& r, const char* gather, const char* scatter) {
  add_kernel<GatherPlaces<Finder>>(r, gather, {kElements, kIndex}).capturable();
  add_kernel<ScatterPlaces<Finder>>(r, scatter, {kElements, kIndex, kElements})
      .runs_when_empty()
      .capturable();
}

}  // namespace

void add_coordinates(Registry& r) {
  add_gather_and_scatter<ElementPlaces>(r, "GatherElements@2", "ScatterElements@2");
  add_gather_and_scatter<TuplePlaces>(r, "GatherND@2", "ScatterND@2");
}

}  // namespace opdock::cuda
