/* Writers, which turn a net and its weights into another program's model files. */
#ifndef OPDOCK_ABI_WRITER_H
#define OPDOCK_ABI_WRITER_H

#include "opdock/abi/reader.h"

/* All that it holds and gives is valid until the writer returns. One thread at a time may use it.
 */
typedef struct opd_write_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  opd_find_interface_fn find_interface;

  const char* name;      /* of the model */
  const char* file_name; /* without its folder */
  /* All have types, in which the dimensions that may vary are unknown. */
  const opd_port* const* inputs;
  const opd_port* const* outputs;
  int64_t input_count;
  int64_t output_count;
  const char* const* metadata; /* a key, and then its value */
  int64_t metadata_count;      /* of pairs */

  /* The nodes of a net in an attribute, or with NULL those of the model, in running order. Their
   * types name their versions. The model's nodes write each blob once. */
  opd_status (*nodes)(void* host, const opd_net* net, const opd_node* const** nodes,
                      int64_t* count);
  /* A blob of the model's own net, or NULL. A constant is dense or strings, and has its contents.
   * Any other tensor has its dtype and rank, and unknown dimensions. */
  const opd_value* (*value)(void* host, const char* blob);
  /* Writes the file whose name is `file_name` and then `suffix`, from parts. The files take their
   * places together, and only if the writer succeeds. */
  opd_status (*write_file)(void* host, const char* suffix, const void* const* parts,
                           const uint64_t* sizes, int64_t count);
} opd_write_context;

/* Its callbacks may run on several threads at once. */
typedef struct opd_model_writer {
  uint64_t struct_size;
  const char* name; /* of the format */
  const char* doc;
  void* user;
  /* Whether the format has an operator's meaning. The host expands the others where it can. */
  int32_t (*expresses)(void* user, const opd_node* node);
  opd_status (*write)(void* user, const opd_write_context* context);
} opd_model_writer;

#endif
