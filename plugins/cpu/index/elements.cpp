// Gathering and scattering single elements along one axis.
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "compute/walk.hpp"
#include "compute/words.hpp"
#include "index/updates.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"

namespace opdock::cpu {
namespace {

void check_element_indices(const InferContext& c) {
  const Shape data = c.shape(0);
  const int axis = canonical_axis(c.integer("axis"), data.rank());
  c.expect_rank(1, data.rank());
  for (int other = 0; other < data.rank(); ++other) {
    require(other == axis || data[other] == kUnknown || c.shape(1)[other] <= data[other],
            "the indices ", c.shape(1), " reach beyond the data ", data, " on axis ", other);
  }
}

// For each index, where its element is in the data.
class ElementPlaces {
 public:
  ElementPlaces(const RunContext& c, int axis)
      : size_(c.input(0).dim(axis)),
        stride_(c.input(0).shape().count(axis + 1)),
        indices_(checked_indices(c.input(1), size_, "index", -size_)),
        walk_(c.input(1).shape(), {strides_of(c.input(0).shape()).with(axis, 0)}) {}

  const Walk<1>& walk() const { return walk_; }
  // Turns body(position, place) into the body of a walk.
  template <class Body>
  auto each(const Body& body) const {
    return [this, body](int64_t position, const Walk<1>::Offsets& start, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = indices_[position + i];
        body(position + i,
             start[0] + i * walk_.step(0) + (index < 0 ? index + size_ : index) * stride_);
      }
    };
  }

 private:
  int64_t size_;
  int64_t stride_;
  IndexList indices_;
  Walk<1> walk_;
};

struct GatherElements {
  explicit GatherElements(const KernelSetup& setup)
      : axis(canonical_axis(setup.integer("axis"), setup.input(0).rank())) {}

  void run(const RunContext& c) const {
    const ElementPlaces places(c, axis);
    with_word_of(size_of(c.input(0).dtype()), [&]<class T>(T) {
      const T* data = words<T>(c.input(0));
      T* y = words<T>(c.output(0));
      places.walk().in_parallel(
          c, places.each([=](int64_t position, int64_t place) { y[position] = data[place]; }));
    });
  }

  int axis;
};

struct ScatterElements : GatherElements {
  explicit ScatterElements(const KernelSetup& setup)
      : GatherElements(setup), update(update_loop(setup, setup.input(0).dtype())) {}

  void run(const RunContext& c) const {
    const ElementPlaces places(c, axis);
    const MutableTensor y = c.output(0);
    const int64_t size = size_of(y.dtype());
    copy_bytes(c, c.input(0).bytes(), y.bytes(), y.byte_size());
    places.walk().in_order(places.each([&](int64_t position, int64_t place) {
      update(c.input(2).bytes() + position * size, y.bytes() + place * size, 1);
    }));
  }

  UpdateLoop update;
};

Definition& define_by_elements(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("data", "Any shape and dtype.")
      .input("indices",
             "The rank of data. Each stands for its own coordinate on `axis`, and may count from "
             "the end.")
      .attribute("axis", 0, "The axis that the indices choose along.");
}

void differentiate_element_gather(const Backward& b) {
  b.give(0, b.compute("ScatterElements@2", {b.filled(0, b.x()), b.x(1), b.dy()},
                      {{"axis", b.integer("axis")}, {"reduction", "add"}}));
}

void differentiate_element_scatter(const Backward& b) {
  differentiate_scatter(b, "GatherElements@2");
}

}  // namespace

void add_elements(Registry& r) {
  define_by_elements(r, "GatherElements@2", "An element of data for each index.")
      .output("Y", "The shape of the indices.")
      .expand(move_strings)
      .infer([](const InferContext& c) {
        check_element_indices(c);
        c.output(0, c.dtype(0), c.shape(1));
      })
      .gradient(backward<differentiate_element_gather>, inputs_at({0}));
  r.kernel<GatherElements>("GatherElements@2", {kElements, kIndex});

  define_by_elements(r, "ScatterElements@2", "Updates an element of data for each index.")
      .with(declare_scatter)
      .infer([](const InferContext& c) {
        check_element_indices(c);
        c.expect_dtype(2, c.dtype(0));
        c.expect_shape(2, c.shape(1));
        c.output_like(0, 0);
      })
      .gradient(backward<differentiate_element_scatter>, inputs_at({0, 2}));
  r.kernel<ScatterElements>("ScatterElements@2", {kElements, kIndex, kElements}).runs_when_empty();
}

}  // namespace opdock::cpu
