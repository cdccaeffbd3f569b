/* Readers, which turn another program's model files into nets and weights. */
#ifndef OPDOCK_ABI_READER_H
#define OPDOCK_ABI_READER_H

#include "opdock/abi/node.h"
#include "opdock/abi/value.h"

/* A declared input or output. */
typedef struct opd_port {
  uint64_t struct_size;
  const char* name;
  /* NULL if the file does not tell it. Only kind, dtype, storage, rank and shape count; the dtype
   * may be OPD_DTYPE_NONE, the rank OPD_UNKNOWN_RANK, and a dimension OPD_UNKNOWN_DIM. */
  const opd_value* type;
  /* NULL, or for each dimension its symbol, such as "batch", or NULL where it has none. */
  const char* const* dim_names;
} opd_port;

/* All that it holds and gives is valid until the reader returns. One thread at a time may use it.
 */
typedef struct opd_read_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  opd_log_fn log;
  opd_find_interface_fn find_interface;

  /* The whole file, which is untrusted and may have any alignment. */
  const void* bytes;
  uint64_t size;
  /* Gives a further file, by its path from the model's folder. It fails for a path that leads out
   * of that folder, and for a model that is in memory. */
  opd_status (*open_file)(void* host, const char* path, const void** bytes, uint64_t* size);

  /* Both start empty. A file that leaves `net` so is a checkpoint. */
  opd_net* net;
  opd_net* init_net; /* runs once, on the constants; what it writes is constant too */
  /* An empty net, to be filled and then put in an attribute. */
  opd_status (*new_net)(void* host, opd_net** net);
  opd_status (*name_net)(void* host, opd_net* net, const char* name);
  /* Replaces all that the net holds by a binary NetDef. */
  opd_status (*parse_net)(void* host, opd_net* net, const void* bytes, uint64_t size);
  /* Appends a copy of the node and of its nets. `origin`, which may be NULL, is what the file calls
   * the node that this one comes from; errors and plans show it as the operator's name. */
  opd_status (*add_node)(void* host, opd_net* net, const opd_node* node, const char* origin);
  /* In order. Any net but the model's own keeps only the port's name. */
  opd_status (*add_input)(void* host, opd_net* net, const opd_port* port);
  opd_status (*add_output)(void* host, opd_net* net, const opd_port* port);

  /* Constants are blobs of the model, whichever net reads them. Each name may be given once.
   *
   * A dense tensor from its elements, whose `size` must fit the type. Those that lie in one of the
   * model's files, aligned for their dtype, are used there. Any others are copied once. */
  opd_status (*add_constant)(void* host, const char* name, const opd_value* type, const void* bytes,
                             uint64_t size);
  /* A tensor for the reader to fill whole, for elements that must be decoded. `stored` counts the
   * bytes of strings, or a sparse tensor's rows or non-zeros. */
  opd_status (*allocate_constant)(void* host, const char* name, const opd_value* type,
                                  int64_t stored, const opd_value** value);

  /* The value may hold any bytes. It replaces an earlier one of the same key. */
  opd_status (*add_metadata)(void* host, const char* key, const char* value, uint64_t size);

  /* The file was given for its weights, so all but the constants may be left out. */
  int32_t weights_only;
} opd_read_context;

/* Its callbacks may run on several threads at once. */
typedef struct opd_reader {
  uint64_t struct_size;
  const char* name; /* of the format */
  const char* doc;
  void* user;
  /* Whether the file is of this format. Every model but a bundle passes through here, so look at
   * little. Accept a file that is cut short or damaged too, so that `read` can say so. */
  int32_t (*recognizes)(void* user, const void* bytes, uint64_t size);
  opd_status (*read)(void* user, const opd_read_context* context);
  /* Of several readers that recognize a file the highest reads it, and a tie is an error. */
  int32_t priority;
} opd_reader;

#endif
