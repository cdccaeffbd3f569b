// Operators that touch no element. Inference does all their work, so they have no kernels.
#include <utility>

#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

Definition& define_view(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("X", "Any shape and dtype.")
      .output("Y", "The same elements.", kView);
}

void pass_through(const GradientContext& g) { g.pass_gradient(0, g.output_gradient(0)); }

void restore_shape(const GradientContext& g) {
  g.emit_plain("ResizeLike", {g.output_gradient(0), g.input(0)}, {g.input_gradient(0)});
}

void infer_same(const InferContext& c) { c.output_as(0, 0, c.shape(0)); }

Dispatch keep_storage(const StorageContext& c) {
  c.output(0, c.input(0));
  return c.input(0) == Storage::dense ? Dispatch::dense : Dispatch::sparse;
}

// The product of the dimensions that are not 0.
int64_t nonzero_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t dim : shape) count = dim_product(count, dim == 0 ? 1 : dim);
  return count;
}

// A 0 is a 0 or copies the input's dimension, and -1 takes what is left. By default it copies
// unless the tensor is empty, so that [0, -1] keeps the rows of an empty batch.
Shape resolve_shape(const Node& node, const Shape& wanted, const Shape& old) {
  const bool is_told = node.has("allow_zero");
  const bool copies = is_told ? !node.flag("allow_zero") : old.count() != 0;
  Shape shape = wanted;
  int open = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(wanted[axis] >= -1, "the dimension ", wanted[axis], " is negative");
    if (wanted[axis] == 0 && !is_told && old.count() == kUnknown) {
      shape[axis] = kUnknown;
    } else if (wanted[axis] == 0 && copies) {
      require(axis < old.rank(), "the 0 at position ", axis, " has no dimension of ", old,
              " to copy");
      shape[axis] = old[axis];
    } else if (wanted[axis] == -1) {
      require(open < 0, "more than one dimension is -1");
      open = axis;
    }
  }
  if (old.count() == kUnknown) return shape;
  const Shape asked = shape;
  if (open >= 0) {
    const Shape others = shape.without(open);
    shape[open] = (others.count() == 0 ? nonzero_count(old) : old.count()) / nonzero_count(others);
  }
  require(shape.count() == old.count(), "the ", old.count(), " elements of ", old,
          " do not fit the shape ", asked);
  return shape;
}

void infer_reshape(const InferContext& c) {
  require((c.input_count() == 2) != c.has("shape"),
          "give the shape either as an input or as an attribute");
  const Shape old = c.shape(0);
  if (c.input_count() == 1) {
    c.output_as(0, 0, resolve_shape(c, Shape(c.integers("shape")), old));
  } else {
    const Tensor wanted = c.input(1);
    c.expect_integers(1);
    require(wanted.count() != kUnknown, "the length of '", c.input_name(1),
            "' must be known at planning");
    c.output_as(0, 0,
                wanted.has_contents() ? resolve_shape(c, integers_in(wanted), old)
                                      : Shape::filled(wanted.count(), kUnknown));
  }
  const DType dtype = c.input_count() == 2 ? c.dtype(1) : DType::int64;
  c.output(1, dtype, {old.rank()});
  if (!old.is_known() || c.output_count() < 2) return;
  visit_among<int32_t, int64_t>(dtype, [&]<class T>(T) {
    T* dims = c.contents<T>(1);
    for (const int64_t dim : old) {
      require(std::in_range<T>(dim), "the old shape ", old, " does not fit ", dtype);
      *dims++ = static_cast<T>(dim);
    }
  });
}

void infer_flatten(const InferContext& c) {
  const Shape shape = c.shape(0);
  const int axis = c.integer("axis") == shape.rank()
                       ? shape.rank()
                       : canonical_axis(c.integer("axis"), shape.rank());
  c.output_as(0, 0, {shape.count(0, axis), shape.count(axis)});
}

// Bit i: `dims` names axis i.
uint32_t named_axes(const Shape& dims, int rank) {
  uint32_t axes = 0;
  for (const int64_t axis : dims) axes |= 1U << canonical_axis(axis, rank);
  return axes;
}

// From the attribute or the input. If only their number is known yet, it describes the output,
// whose rank differs by `sign` times that, and gives nothing.
std::optional<Shape> given_dims(const InferContext& c, int sign) {
  if (c.input_count() == 1) return Shape(c.integers("dims"));
  require(!c.has("dims"), "give the axes either as an input or as an attribute");
  if (const std::optional<Shape> known = known_integers(c, 1)) return known;
  const int64_t rank = c.input(0).rank() + sign * known_length(c, 1);
  require(rank >= 0, "there are more axes than ", c.shape(0), " has");
  c.output_as(0, 0, Shape::filled(rank, kUnknown));
  return std::nullopt;
}

void infer_squeeze(const InferContext& c) {
  const Shape old = c.shape(0);
  const std::optional<Shape> dims = given_dims(c, -1);
  if (!dims) return;
  const bool takes_all = c.input_count() == 1 && !c.has("dims");
  require(!takes_all || old.is_known(), "the sizes of ", old,
          " depend on values, so name the axes");
  const uint32_t axes = named_axes(*dims, old.rank());
  Shape shape;
  for (int axis = 0; axis < old.rank(); ++axis) {
    if (takes_all ? old[axis] != 1 : (axes >> axis & 1U) == 0) {
      shape.append(old[axis]);
    } else {
      require(agree(old[axis], 1), "axis ", axis, " of ", old, " is not 1");
    }
  }
  c.output_as(0, 0, shape);
}

void infer_expand_dims(const InferContext& c) {
  require(c.input_count() == 2 || c.has("dims"), "the attribute 'dims' is missing");
  const std::optional<Shape> dims = given_dims(c, 1);
  if (!dims) return;
  int rank = c.input(0).rank();
  for (const int64_t& axis : *dims) rank += std::find(dims->begin(), &axis, axis) == &axis ? 1 : 0;
  Shape shape = Shape::filled(rank, 1);
  const uint32_t axes = named_axes(*dims, rank);
  for (int axis = 0, next = 0; axis < rank; ++axis) {
    if ((axes >> axis & 1U) == 0) shape[axis] = c.input(0).dim(next++);
  }
  c.output_as(0, 0, shape);
}

void infer_shape(const InferContext& c) {
  Shape dims = c.integers("axes").empty() ? c.shape(0) : Shape();
  for (const int64_t axis : c.integers("axes")) {
    dims.append(c.shape(0)[canonical_axis(axis, c.input(0).rank())]);
  }
  const auto bound = [&](const char* name) {
    const int64_t given = c.integer(name);
    return static_cast<int>(
        std::clamp<int64_t>(given < 0 ? given + dims.rank() : given, 0, dims.rank()));
  };
  dims = dims.slice(bound("start"), std::max(bound("start"), bound("end")));
  c.output(0, DType::int64, {dims.rank()});
  if (dims.is_known()) std::ranges::copy(dims, c.contents<int64_t>(0));
}

void infer_size(const InferContext& c) {
  const int64_t count = c.input(0).count();
  c.output(0, DType::int64, {});
  if (count != kUnknown) *c.contents<int64_t>(0) = count;
}

void infer_is_empty(const InferContext& c) {
  const int64_t count = c.input(0).count();
  c.output(0, DType::boolean, {});
  if (count != kUnknown) *c.contents<bool>(0) = count == 0;
}

}  // namespace

void add_views(Registry& r) {
  define_view(r, "Copy",
              "X under another name. Nothing is copied until one of the two is overwritten.")
      .role(OPD_ROLE_IDENTITY)
      .infer(infer_same)
      .storage(keep_storage)
      .gradient(pass_through);
  define_view(r, "Alias", "The same as Copy: writing to one of the two never changes the other.")
      .infer(infer_same)
      .storage(keep_storage)
      .gradient(pass_through);
  define_view(r, "CopyOnDeviceLike", "The same as Copy.")
      .input("like", "Only its shape is read.", kShapeOnly)
      .infer(infer_same)
      .gradient(pass_through);
  for (const char* name : {"EnsureCPUOutput", "CopyFromCPUInput", "CopyCPUToGPU", "CopyGPUToCPU"}) {
    define_view(r, name, "The same as Copy: the plan moves blobs between devices by itself.")
        .infer(infer_same)
        .gradient(pass_through);
  }
  define_view(r, "StopGradient", "X, through which no gradient flows.")
      .infer(infer_same)
      .storage(keep_storage)
      .no_gradient();

  define_view(r, "Reshape",
              "Another shape. A 0 copies the input's dimension, and one -1 takes what is left.")
      .input("shape", "In place of the attribute.", kOptional | kReadByInference)
      .output("old_shape", "int64, or the dtype of the shape input.", kOptional | kInferred)
      .optional("shape", AttributeType::integers, "The new shape.")
      .optional("allow_zero", AttributeType::integer,
                "1: a 0 is a 0. 0: it always copies. By default it is a 0 in an empty tensor.")
      .infer(infer_reshape)
      .gradient(restore_shape);
  define_view(r, "ResizeLike", "X in the shape of another tensor.")
      .input("like", "Only its shape is read.", kShapeOnly)
      .infer([](const InferContext& c) {
        c.expect_count(0, c.input(1).count(), "as many as the other input");
        c.output_as(0, 0, c.shape(1));
      })
      .gradient(restore_shape);
  define_view(r, "Flatten", "A matrix.")
      .attribute("axis", 1, "Everything from this axis on is one row.")
      .infer(infer_flatten)
      .gradient(restore_shape);
  define_view(r, "Squeeze", "Removes axes of size 1.")
      .input("dims", "In place of the attribute.", kOptional | kReadByInference)
      .optional("dims", AttributeType::integers, "Their positions in X; all by default.")
      .infer(infer_squeeze)
      .gradient(restore_shape);
  define_view(r, "ExpandDims", "Inserts axes of size 1.")
      .input("dims", "In place of the attribute.", kOptional | kReadByInference)
      .optional("dims", AttributeType::integers, "Their positions in Y.")
      .infer(infer_expand_dims)
      .gradient(restore_shape);

  r.define("Shape", "The dimensions of X.")
      .input("X", "Only its shape is read.", kShapeOnly)
      .output("shape", "int64.", kInferred)
      .optional("axes", AttributeType::integers, "Only these, in this order.")
      .attribute("start", 0, "Leave out those before this position, which may count from the end.")
      .attribute("end", kMaxRank, "Leave out those from this position on.")
      .infer(infer_shape)
      .no_gradient();
  r.define("Size", "The number of elements in X.")
      .input("X", "Only its shape is read.", kShapeOnly)
      .output("size", "An int64 scalar.", kInferred)
      .infer(infer_size)
      .no_gradient();
  r.define("IsEmpty", "Whether X has no elements.")
      .input("X", "Only its shape is read.", kShapeOnly)
      .output("is_empty", "A bool scalar.", kInferred)
      .infer(infer_is_empty)
      .no_gradient();
}

}  // namespace opdock::cpu
