/* The embedding API: open a model, and predict from many threads. docs/embedding.md introduces it.
 *
 * - It only grows. Handles are opaque. A struct is zero-initialised and starts with its own sizeof;
 *   zero is every field's default. A flag has 64 bits where that leaves no padding at the end.
 * - A function that can fail returns an error for the caller to release, or NULL. None exits,
 *   prints, installs a signal handler or throws.
 * - A pointer passed to a call is used during that call alone, unless its comment says otherwise.
 * - A session keeps its model alive and a model its host, so handles are released in any order.
 *   Releasing NULL does nothing.
 * - Hosts and models are thread-safe. A session serves one thread at a time. */
#ifndef OPDOCK_EMBED_H
#define OPDOCK_EMBED_H

#include <stddef.h>

#include "opdock/abi/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct opdock_error opdock_error;
typedef struct opdock_host opdock_host;
typedef struct opdock_model opdock_model;
typedef struct opdock_session opdock_session;

/* Such as "1.0.0". */
const char* opdock_version(void);

/* OPD_FAILED, OPD_UNSUPPORTED, OPD_CANCELLED or OPD_OUT_OF_MEMORY; OPD_OK for NULL. */
opd_status opdock_error_status(const opdock_error* error);
/* Valid until the error is released; empty for NULL. */
const char* opdock_error_message(const opdock_error* error);
void opdock_error_release(opdock_error* error);

/* A dense, row-major tensor. It owns nothing. To receive one, set struct_size. */
typedef struct opdock_tensor {
  uint64_t struct_size;
  opd_dtype dtype;      /* in a description, OPD_DTYPE_NONE if it is not known */
  int32_t rank;         /* in a description, OPD_UNKNOWN_RANK if it is not known */
  const int64_t* shape; /* in a description, dimensions may be OPD_UNKNOWN_DIM */
  const void* data;     /* aligned for its dtype; NULL in a description */
  uint64_t byte_size;   /* of data; for an input, at least what the shape needs */
  /* Whose memory `data` points into, such as "cuda:0"; NULL for the CPU's. An input there is
   * aligned as the device's own allocations are, and no work that writes it is under way in a run.
   */
  const char* device;
} opdock_tensor;

/* ---- A host: plugins, threads and memory. Hosts share nothing. ---- */

typedef struct opdock_host_options {
  uint64_t struct_size;
  /* With the caller's. 0: as many as affinity and CPU quota allow. 1 starts no thread. */
  int32_t threads;
  int32_t allow_files;   /* lets nets read and write any file that the process can */
  uint64_t memory_limit; /* for tensors, in bytes; 0: the machine's memory */
  /* Gets log_user. It is called from any thread, one at a time, for as long as the host lives, and
   * must not call this API. */
  opd_log_fn log;
  void* log_user;
  /* Where sessions run, such as "cuda:0", whatever their nets say. NULL: "cpu". */
  const char* device;
  /* More plugins, as files and as entry points. Each list ends with NULL. */
  const char* const* plugin_paths;
  const opd_plugin_entry_fn* plugin_entries;
} opdock_host_options;

/* Options may be NULL, here and below. On failure the handle is set to NULL. */
opdock_error* opdock_host_create(const opdock_host_options* options, opdock_host** host);
void opdock_host_release(opdock_host* host);
/* The bytes that tensors take in the CPU's memory now, without mapped files. */
uint64_t opdock_host_memory_in_use(const opdock_host* host);

/* ---- A model: a net, and the weights that its sessions share. ---- */

typedef struct opdock_model_options {
  uint64_t struct_size;
  uint64_t seed;          /* for the init net's random operators */
  int64_t skip_checksums; /* opens a bundle without checking its weights */
} opdock_model_options;

/* `path` is an ONNX file, a bundle, a predict net or a minidb predictor. `init_path` is an init
 * net, a checkpoint or NULL. What happens to the files afterwards does not affect the model. */
opdock_error* opdock_model_open(opdock_host* host, const char* path, const char* init_path,
                                const opdock_model_options* options, opdock_model** model);
/* The same from the files' contents. */
opdock_error* opdock_model_load(opdock_host* host, const void* bytes, size_t size,
                                const void* init_bytes, size_t init_size,
                                const opdock_model_options* options, opdock_model** model);
void opdock_model_release(opdock_model* model);

/* Names and shapes are valid while the model lives. Descriptions hold what the files tell, which
 * for plain nets is little; see opdock_session_describe_output. Either result may be NULL. */
size_t opdock_model_input_count(const opdock_model* model);
size_t opdock_model_output_count(const opdock_model* model);
opdock_error* opdock_model_input(const opdock_model* model, size_t index, const char** name,
                                 opdock_tensor* description);
opdock_error* opdock_model_output(const opdock_model* model, size_t index, const char** name,
                                  opdock_tensor* description);
/* The symbol of a dimension of an input or an output, such as "batch"; NULL if it has none. */
const char* opdock_model_dim_name(const opdock_model* model, const char* name, int32_t axis);
/* The raw columns that a job's model can take in place of its inputs. NULL past the last. */
const char* opdock_model_column(const opdock_model* model, size_t index);
/* NULL past the last key, and for a key that the model lacks. */
const char* opdock_model_metadata_key(const opdock_model* model, size_t index);
const char* opdock_model_metadata(const opdock_model* model, const char* key);

/* ---- A session: one thread's plans and activations. ---- */

typedef int32_t opdock_net_type;
enum { OPDOCK_NET_AS_SAVED = 0, OPDOCK_NET_SIMPLE = 1, OPDOCK_NET_DAG = 2 };

/* What happens where an operator needs another device, engine or storage type than was asked for. A
 * warning goes to the host's log, once. */
typedef int64_t opdock_fallback;
enum { OPDOCK_FALLBACK_WARN = 0, OPDOCK_FALLBACK_ALLOW = 1, OPDOCK_FALLBACK_FAIL = 2 };

typedef struct opdock_session_options {
  uint64_t struct_size;
  const char* const* outputs; /* any blobs, ending with NULL; by default the model's outputs */
  const char* device;         /* by default the host's; its plugin must be loaded */
  uint64_t seed;
  opdock_net_type net_type;
  /* One plan serves inputs of all sizes anyway, unless a plugin needs fixed ones. With this, such
   * a plugin is shown unknown sizes, so that no set of shapes needs a plan of its own. */
  int32_t variable_shapes;
  int64_t no_rewrites;
  /* OPD_PRECISION_TF32 and _BFLOAT16 let matrix products and convolutions round their factors. */
  opd_precision precision;
  /* Outputs that the session keeps, each followed by the input that gets it in the next run, and
   * then NULL. One '*' in both stands for the same text: {"present.*", "past_key_values.*", NULL}.
   * They start as zeros or as empty caches, and setting such an input replaces what is kept. */
  const char* const* state;
  const char* const* disabled_rewrites; /* names, ending with NULL; an unknown one is an error */
  const char* engine; /* preferred wherever it has a kernel; NULL for the default one */
  opdock_fallback fallback;
  /* Outputs stay in the memory where they are computed, which their tensors' `device` names. */
  int64_t outputs_stay_on_device;
} opdock_session_options;

opdock_error* opdock_session_create(opdock_model* model, const opdock_session_options* options,
                                    opdock_session** session);
void opdock_session_release(opdock_session* session);

/* Lends the elements: every later run reads them where they are, and never writes them. Only an
 * output of this session is copied. A weight can be replaced in the same way. */
opdock_error* opdock_session_set_input(opdock_session* session, const char* name,
                                       const opdock_tensor* tensor);

/* Values of one kind: either `strings`, or `numbers` with their dtype. */
typedef struct opdock_values {
  uint64_t struct_size;
  uint64_t count;
  const char* const* strings; /* UTF-8; a NULL among them is an empty one */
  const size_t* string_sizes; /* NULL if they end in a zero byte */
  const void* numbers;        /* NaN is a missing one */
  int64_t dtype;
  /* For a column of lists: the number of rows, and how many of the values each has, or -1 for
   * one value that is no list. With NULL, each value is a row. */
  uint64_t list_count;
  const int32_t* list_sizes;
} opdock_values;

/* Copies one of the model's raw columns, which later runs make its inputs from. They go back to
 * reading the inputs themselves once one of those is set. */
opdock_error* opdock_session_set_column(opdock_session* session, const char* name,
                                        const opdock_values* values);

/* Copies an input that is a tensor of strings. */
opdock_error* opdock_session_set_strings(opdock_session* session, const char* name, int32_t rank,
                                         const int64_t* shape, const opdock_values* values);

/* Lends memory that every later run leaves this output in; NULL takes it back. It must be aligned
 * for the dtype, and overlap no input and no other buffer. A run whose output does not fit fails,
 * and its outputs can still be read. */
opdock_error* opdock_session_set_output_buffer(opdock_session* session, const char* name,
                                               void* data, size_t capacity);

/* Plans for the inputs as they are set, and gives what is known of an output without running. */
opdock_error* opdock_session_describe_output(opdock_session* session, const char* name,
                                             opdock_tensor* description);

/* The session stays usable after a failure. */
opdock_error* opdock_session_run(opdock_session* session);

/* An output of the last run. What this and describe_output point to is valid until the session's
 * next run or describe_output. An output that only reshapes an input may point into that input. */
opdock_error* opdock_session_output(opdock_session* session, const char* name,
                                    opdock_tensor* tensor);

/* Forgets the state, so that the next run starts as the first did. Outputs become invalid. */
opdock_error* opdock_session_reset(opdock_session* session);

/* Makes the run in progress, if there is one, fail soon with OPD_CANCELLED. Any thread may call
 * it. */
void opdock_session_cancel(opdock_session* session);

#ifdef __cplusplus
}
#endif

#endif
