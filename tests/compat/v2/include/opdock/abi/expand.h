/* Expansion: an operator puts other operators in its own place, once the dtypes and ranks of its
 * inputs are known. So it runs on every device that has kernels for those. */
#ifndef OPDOCK_ABI_EXPAND_H
#define OPDOCK_ABI_EXPAND_H

#include "opdock/abi/nested.h"
#include "opdock/abi/node.h"
#include "opdock/abi/value.h"

/* An expansion either sets every output, or sets none and leaves the node as it is. What it emits
 * must hold for all sizes, or else the inference of the emitted nodes must refuse those for which
 * it does not; the host then plans anew. All that the context gives is valid until it returns. */
typedef struct opd_expand_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node; /* its type names the version, and its blobs are the host's own names */
  /* Whether the node's device has a kernel for inputs of these dtypes. */
  int32_t has_kernel;
  /* Of an input, or of a blob that was made here. A constant has its contents. */
  const opd_value* (*value)(void* host, const char* blob);
  /* Runs the operator's own inference, after which `value` describes its outputs too. */
  opd_status (*infer)(void* host);
  /* Gives a blob with its contents if they follow from constants, sizes and fed scalars, or else
   * NULL. The plan then serves only these contents, and the host makes another for others. */
  opd_status (*decide)(void* host, const char* blob, const opd_value** value);

  /* A copy of a dense tensor, of which only dtype, rank, shape and data count. */
  const char* (*constant)(void* host, const opd_value* tensor);
  const char* (*temporary)(void* host);
  /* The node writes temporaries. It is inferred, or itself expanded, before this returns. */
  opd_status (*emit)(void* host, const opd_node* node, uint32_t flags);
  /* Emits all that a net's fetches need, with `feeds` as its feeds, and gives those fetches. */
  opd_status (*emit_net)(void* host, const opd_net* net, const opd_net_binding* binding,
                         const char* const* feeds, const char** fetches);
  opd_status (*set_output)(void* host, int32_t index, const char* blob);
  /* Whether a kind of device has a dense kernel for `type` whose first input may have `dtype`. */
  int32_t (*device_has_kernel)(void* host, const char* device, const char* type, opd_dtype dtype);
} opd_expand_context;

#endif
