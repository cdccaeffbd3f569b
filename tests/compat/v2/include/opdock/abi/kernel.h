/* How an operator is computed on one device. */
#ifndef OPDOCK_ABI_KERNEL_H
#define OPDOCK_ABI_KERNEL_H

#include "opdock/abi/node.h"
#include "opdock/abi/operator.h"
#include "opdock/abi/value.h"

typedef opd_status (*opd_derive_fn)(void* user, void* memory);

/* What the caller allows matrix products and convolutions. Take an unknown value as the first. */
typedef int64_t opd_precision;
enum {
  OPD_PRECISION_EXACT = 0,    /* their dtypes' own */
  OPD_PRECISION_BFLOAT16 = 1, /* factors may be rounded to bfloat16; sums stay float32 */
  OPD_PRECISION_TF32 = 2 /* the same for TF32, which keeps 11 significant bits to bfloat16's 8 */
};

typedef struct opd_kernel_setup {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node; /* valid, with its attributes, until the kernel is destroyed */
  /* With the sizes that are bound. A dimension that a kernel chooses is unknown, and only
   * constants are sure to have contents. */
  const opd_value* const* inputs;
  const opd_value* const* outputs;
  /* CPU memory computed from one constant input, such as packed weights. `derive` fills it once for
   * each `key`; all plans and sessions share it. It is valid until the kernel is destroyed. */
  opd_status (*derived)(void* host, int32_t input, const char* key, uint64_t size,
                        opd_derive_fn derive, void* user, const void** memory);
  opd_log_fn log;
  opd_find_interface_fn find_interface;
  /* As `derived`, for memory that is computed from several constant inputs. */
  opd_status (*derived_from)(void* host, const int32_t* inputs, int32_t count, const char* key,
                             uint64_t size, opd_derive_fn derive, void* user, const void** memory);
  opd_precision precision;
} opd_kernel_setup;

/* Handles [begin, end). No two calls that overlap in time share a `worker`, which is below
 * thread_count. Of the run context it may use fail, log and is_cancelled. */
typedef opd_status (*opd_range_fn)(void* user, int64_t begin, int64_t end, int32_t worker);

#define OPD_FAULT_NUMBERS 4

/* What changes from run to run, kept in a device's memory so that recorded work can be replayed.
 * The host writes it before a run's first kernel, and reads it when it waits for the device. */
typedef struct opd_run_record {
  uint64_t struct_size;
  uint64_t run_number;
  /* 0, or a code from declare_fault. The device thread that changes it from 0, atomically, fills in
   * the numbers. Once it is set, kernels must stay within their memory whatever their inputs hold,
   * and those that update a blob in place must do nothing. */
  uint32_t fault;
  uint32_t reserved;
  int64_t fault_numbers[OPD_FAULT_NUMBERS];
} opd_run_record;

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
  /* CPU memory until the kernel returns, not cleared. Each call gives a separate block. */
  opd_status (*scratch)(void* host, uint64_t size, void** memory);
  /* Cuts [0, count) at the multiples of `grain`, whatever the number of threads, and returns when
   * all pieces are done or one has failed. */
  opd_status (*parallel_for)(void* host, int64_t count, int64_t grain, opd_range_fn body,
                             void* user);
  int32_t (*is_cancelled)(void* host);
  opd_log_fn log;
  opd_find_interface_fn find_interface;

  /* The rest is for kernels on a device, and NULL on the CPU. */
  void* record;      /* the handle of a buffer that holds an opd_run_record */
  uint64_t seed_key; /* `seed` is word `run_number` of this key's stream; see random.hpp */
  /* A buffer's handle, for the work that this call queues. Not cleared. */
  opd_status (*device_scratch)(void* host, uint64_t size, void** buffer);
  /* The code with which device work reports a fault, such as a bad index, while the host does not
   * wait. The run then fails with `message`, in which {0} to {3} stand for the fault's numbers. */
  opd_status (*declare_fault)(void* host, const char* message, uint32_t* code);
  /* Waits for the stream and copies to the CPU, say the size of an output. Fails after a fault. */
  opd_status (*read_device)(void* host, const void* buffer, uint64_t offset, uint64_t size,
                            void* target);
} opd_run_context;

enum {
  OPD_KERNEL_SKIPS_UNREAD_OUTPUTS = 1, /* an output that nobody reads may arrive as OPD_ABSENT */
  /* For given shapes and addresses it always queues the same work, waits for nothing and takes its
   * seed from the record, so that the work may be recorded in a device graph and replayed. */
  OPD_KERNEL_CAPTURABLE = 2,
  OPD_KERNEL_RUNS_WHEN_EMPTY = 4, /* also if all its outputs are, say to check indices */
  /* One instance serves all sizes that inference accepts, whichever it saw when it was created.
   * Without this flag, an instance runs only on the sizes that `create` was shown, and the host
   * creates another for other sizes. */
  OPD_KERNEL_ANY_SIZE = 8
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
  /* Bit i: a device kernel wants input i in the CPU's memory, and is done with it when `run`
   * returns. An input that is read for its shape alone stays wherever it is. */
  uint64_t cpu_inputs;
  void* user; /* valid until the plugin shuts down */
  /* May be NULL. OPD_UNSUPPORTED passes the node on to the next kernel. */
  opd_status (*create)(void* user, const opd_kernel_setup* setup, void** instance);
  /* Checks indices before it changes anything in place. */
  opd_status (*run)(void* user, void* instance, const opd_run_context* context);
  void (*destroy)(void* user, void* instance);
  /* May be NULL, and needs OPD_KERNEL_ANY_SIZE. It is called between runs when the sizes differ
   * from those that the instance saw last, so that it can choose another algorithm. If it fails,
   * the instance must still serve its earlier sizes, and the host makes a new plan for these. */
  opd_status (*bind)(void* user, void* instance, const opd_kernel_setup* setup);
} opd_kernel;

#endif
