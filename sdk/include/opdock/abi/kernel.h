/* How an operator is computed on one device. */
#ifndef OPDOCK_ABI_KERNEL_H
#define OPDOCK_ABI_KERNEL_H

#include "opdock/abi/node.h"
#include "opdock/abi/operator.h"
#include "opdock/abi/value.h"

typedef opd_status (*opd_derive_fn)(void* user, void* memory);

typedef struct opd_kernel_setup {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node; /* valid, with its attributes, until the kernel is destroyed */
  /* As inferred at planning: dimensions may be unknown, and only constants have contents. */
  const opd_value* const* inputs;
  const opd_value* const* outputs;
  /* Memory computed from one constant input, such as packed weights. `derive` fills it once for
   * each `key`; all plans and sessions share it. It is valid until the kernel is destroyed. */
  opd_status (*derived)(void* host, int32_t input, const char* key, uint64_t size,
                        opd_derive_fn derive, void* user, const void** memory);
  opd_log_fn log;
  opd_find_interface_fn find_interface;
} opd_kernel_setup;

/* Handles [begin, end). No two calls that overlap in time share a `worker`, which is below
 * thread_count. Of the run context it may use fail, log and is_cancelled. */
typedef opd_status (*opd_range_fn)(void* user, int64_t begin, int64_t end, int32_t worker);

typedef struct opd_run_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_value* const* inputs;
  const opd_value* const* outputs; /* allocated where inference gave their size; not cleared */
  int32_t input_count;
  int32_t output_count;
  int32_t thread_count;
  int32_t device_index; /* that device is current */
  uint64_t seed;        /* for random operators: another for every node and every run */
  void* stream;         /* all device work goes here; NULL on the CPU */
  /* Sizes an output that inference left open, and every sparse or string output. `stored` counts
   * rows (row_sparse), non-zeros (csr) or bytes (strings). Earlier contents are lost. */
  opd_status (*allocate_output)(void* host, int32_t index, const int64_t* shape, int64_t stored);
  /* Hands over an object of the type that inference named. The host owns it from here on. */
  opd_status (*set_object)(void* host, int32_t index, void* object);
  /* Memory for this run of this kernel, not cleared. Each call gives a separate block. */
  opd_status (*scratch)(void* host, uint64_t size, void** memory);
  /* Cuts [0, count) at the multiples of `grain`, whatever the number of threads, and returns when
   * all pieces are done or one has failed. */
  opd_status (*parallel_for)(void* host, int64_t count, int64_t grain, opd_range_fn body,
                             void* user);
  int32_t (*is_cancelled)(void* host);
  opd_log_fn log;
  opd_find_interface_fn find_interface;
} opd_run_context;

enum {
  OPD_KERNEL_SKIPS_UNREAD_OUTPUTS = 1, /* an output that nobody reads may arrive as OPD_ABSENT */
  OPD_KERNEL_CAPTURABLE = 2,           /* its work may be recorded in a device graph and replayed */
  OPD_KERNEL_RUNS_WHEN_EMPTY = 4       /* also if all its outputs are, say to check indices */
};

/* Kernels are keyed by operator, device, engine, dispatch mode, dtypes and priority; two that could
 * tie are refused. One instance serves one node, and never runs twice at the same time. Unless it
 * asks to be, it is not run when all its outputs are empty. */
typedef struct opd_kernel {
  uint64_t struct_size;
  const char* type;   /* "domain::Name@version"; any plugin may define it, earlier or later */
  const char* device; /* NULL means "cpu" */
  const char* engine; /* NULL or "" is the default engine */
  /* For each input, its dtypes up to an OPD_DTYPE_NONE, or NULL for any. The last list serves the
   * remaining inputs too. */
  const opd_dtype* const* dtypes;
  int32_t dtype_list_count;
  int32_t priority;      /* the highest is tried first */
  opd_dispatch dispatch; /* dense or sparse */
  uint32_t flags;
  uint64_t host_inputs; /* bit i: a device kernel wants this argument in the CPU's memory */
  uint64_t host_outputs;
  void* user; /* valid until the plugin shuts down */
  /* May be NULL. OPD_UNSUPPORTED passes the node on to the next kernel. */
  opd_status (*create)(void* user, const opd_kernel_setup* setup, void** instance);
  /* Checks indices before it changes anything in place. */
  opd_status (*run)(void* user, void* instance, const opd_run_context* context);
  void (*destroy)(void* user, void* instance);
} opd_kernel;

#endif
