// Collectives among the ranks of a world. Each rank's net has the same ones in the same order.
#include "opdock/collective/kernels.hpp"

namespace opdock::cpu {
namespace {

constexpr const char* kWorldDoc = "From CreateCommonWorld.";

void check_world_arguments(const InferContext& c) {
  require(collective::is_world(c.input(0)), "'", c.input_name(0),
          "' should be a world from CreateCommonWorld");
  for (int i = 1; i < c.input_count(); ++i) {
    require(c.input(i).abi()->kind == OPD_TENSOR, "'", c.input_name(i), "' should be a tensor");
  }
  if (c.has("root")) {
    require(c.integer("root") >= 0 && c.integer("root") <= INT32_MAX, "the root ",
            c.integer("root"), " is no rank");
  }
}

void infer_like_operand(const InferContext& c) {
  check_world_arguments(c);
  for (int i = 0; i < c.output_count(); ++i) c.output_like(i, 1);
}

// The world's size is known only to the kernel.
void infer_other_row_count(const InferContext& c) {
  check_world_arguments(c);
  c.expect_least_rank(1, 1);
  c.output(0, c.dtype(1), c.shape(1).with(0, kUnknown));
}

void infer_bucket(const InferContext& c) {
  check_world_arguments(c);
  const int64_t bucket = c.integer("bucket");
  require(bucket >= 0 && bucket < OPD_WORLD_CHANNELS - 1, "the bucket ", bucket,
          " is not from 0 to ", OPD_WORLD_CHANNELS - 2);
  require(c.output_count() == 0 || c.output_count() == c.input_count() - 1,
          "it needs an output for each tensor");
  for (int i = 1; i < c.input_count(); ++i) {
    c.expect_dtype(i, c.dtype(1));
    c.output_like(i - 1, i);
  }
}

Dispatch rows_stay_sparse(const StorageContext& c) {
  if (c.input(1) != Storage::row_sparse) return Dispatch::unsupported;
  for (int i = 0; i < c.output_count(); ++i) c.output(i, Storage::row_sparse);
  return Dispatch::sparse;
}

Definition& define_collective(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc).input("comm_world", kWorldDoc).collective().forbid_gradient();
}

}  // namespace

void add_collectives(Registry& r) {
  define_collective(r, "Allreduce", "Gives every rank the sum of all ranks' tensors.")
      .input("X", "This rank's tensor.")
      .output("Y", "The sum.")
      .may_run_in_place(1, 0)
      .infer(infer_like_operand);
  define_collective(r, "Reduce", "Gives one rank the sum of all ranks' tensors.")
      .input("X", "This rank's tensor.")
      .output("Y", "Zeros on the other ranks.")
      .attribute("root", 0, "The rank that gets the sum.")
      .infer(infer_like_operand);
  define_collective(r, "Broadcast", "Overwrites every rank's tensor with that of one.")
      .input("X", "Of the same shape on every rank.")
      .output("X", "The same blob, with the root's elements.")
      .attribute("root", 0, "The rank that sends.")
      .updates_in_place(1, 0)
      .infer(infer_like_operand);
  define_collective(r, "Allgather", "Gives every rank all ranks' tensors.")
      .input("X", "Of the same shape on every rank.")
      .output("Y", "Their rows, in the order of the ranks.")
      .infer(infer_other_row_count);
  define_collective(r, "ReduceScatter",
                    "Gives each rank its part of the sum of all ranks' tensors.")
      .input("X", "Its rows are split evenly among the ranks.")
      .output("Y", "This rank's rows of the sum.")
      .infer(infer_other_row_count);
  define_collective(r, "Barrier", "Waits for all ranks.").infer(check_world_arguments);
  define_collective(r, "SparseAllgather", "Gives every rank all ranks' row_sparse tensors.")
      .input("X", "The number of stored rows may differ between ranks.")
      .output("Y", "One for each rank.", kVariadic)
      .infer(infer_like_operand)
      .storage(rows_stay_sparse);
  define_collective(r, "StartAllreduce",
                    "Starts to sum a bucket of tensors over all ranks, while the net goes on.")
      .input("X", "Of one dtype. They are copied, so the net may overwrite them.", kVariadic)
      .attribute("bucket", 0, "Tells it from the others that are under way.")
      .infer(infer_bucket);
  define_collective(r, "FinishAllreduce", "Waits for the sums that StartAllreduce has begun.")
      .input("X", "The same tensors, for their shapes.", kVariadic | kShapeOnly)
      .output("Y", "One for each.", kVariadic)
      .attribute("bucket", 0, "Pairs a start with its finish.")
      .infer(infer_bucket);
  collective::add_kernels<collective::CpuMemory>(r, "");
}

}  // namespace opdock::cpu
