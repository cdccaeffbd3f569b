/* Replacing groups of operators with a plugin's own: fusion, layouts, whole subgraphs. */
#ifndef OPDOCK_ABI_REWRITE_H
#define OPDOCK_ABI_REWRITE_H

#include "opdock/abi/node.h"
#include "opdock/abi/value.h"

/* The net after inference, in running order, with every blob renamed so that it is written once.
 * It stays as it is during the call: replacements take effect afterwards. All that the context
 * returns is valid until then. A standard operator's type names any version but the first. */
typedef struct opd_rewrite_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  int64_t node_count;
  const opd_node* (*node)(void* host, int64_t position);
  /* Dtype, shape and storage; a constant has its contents. NULL for an unknown name. */
  const opd_value* (*value)(void* host, const char* blob);
  /* The position of the node that writes a blob, or -1 if it comes from outside. */
  int64_t (*writer)(void* host, const char* blob);
  /* Returns how many nodes read a blob, and their ascending positions. */
  int64_t (*readers)(void* host, const char* blob, const int64_t** positions);
  /* Whether the caller sees the blob after the run, so that it must keep its value and layout. */
  int32_t (*is_observed)(void* host, const char* blob);
  const char* (*temporary)(void* host);
  /* Puts `nodes` where the last of the ascending `positions` stood, and removes those. The new
   * nodes must write each of the old ones' outputs that is observed or read elsewhere. Returns
   * OPD_UNSUPPORTED, and changes nothing, if that would break the order of the net or a node has
   * been replaced already. */
  opd_status (*replace)(void* host, const int64_t* positions, int64_t position_count,
                        const opd_node* const* nodes, int64_t node_count);
  opd_find_interface_fn find_interface;
  /* The OPD_OPERATOR_ flags of a node's definition. */
  uint32_t (*operator_flags)(void* host, int64_t position);
  /* A new blob with a copy of a dense tensor, of which only dtype, rank, shape and data count. */
  const char* (*constant)(void* host, const opd_value* tensor);
  /* As in opd_expand_context. */
  int32_t (*device_has_kernel)(void* host, const char* device, const char* type, opd_dtype dtype);
} opd_rewrite_context;

enum {
  /* Its replacements hold for all sizes, or else their inference refuses those for which they do
   * not, and the host plans anew for such sizes. Without this flag, a plan in which the rewrite has
   * asked for the `value` of any blob but a constant serves only the sizes that it was shown. */
  OPD_REWRITE_ANY_SIZE = 1,
  /* It also runs before a net is differentiated, wherever its inputs' types are known by then. A
   * replacement is then refused if one of its operators lacks a gradient or forbids one. */
  OPD_REWRITE_BEFORE_GRADIENTS = 2
};

/* Rewrites run once each, by falling priority and then by name, whatever the load order. */
typedef struct opd_rewrite {
  uint64_t struct_size;
  const char* name;
  const char* doc;
  int32_t priority;
  void* user; /* valid until the plugin shuts down */
  opd_status (*apply)(void* user, const opd_rewrite_context* context);
  /* A kind of device, or NULL. Such a rewrite runs before all others, while the nodes that the
   * device has no kernel for are still on it, so that it can claim a whole subgraph. It cannot be
   * turned off. */
  const char* device;
  uint64_t flags;
  /* Types of operators that are not folded until this rewrite has run, so that it can match them
   * where their inputs are constants. On the CPU, those with inference are not expanded either. */
  const char* const* unfolded;
  int64_t unfolded_count;
} opd_rewrite;

#endif
