/* The parameter server's client. The rules of embed.h apply. docs/parameter-server.md introduces
 * it.
 *
 * - Every length is in bytes and comes with an element type; one that does not fit is an error, and
 *   nothing is sent. Buffers are aligned for their elements.
 * - A client is thread-safe, and cannot be used after fork.
 * - A call repeats what the network loses, until the cluster's timeout. A push that succeeds has
 *   been applied exactly once; one that fails, at most once to each slice.
 * - A server that crashes goes back to its checkpoint, so a push is safe from that once
 *   opdock_pserver_checkpoint has returned. No crash makes a push count twice.
 * - Without TLS, a server on loopback serves only the user who started it. */
#ifndef OPDOCK_PSERVER_H
#define OPDOCK_PSERVER_H

#include "embed.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct opdock_pserver_client opdock_pserver_client;

typedef struct opdock_pserver_options {
  uint64_t struct_size;
  const char* cluster_file; /* NULL: one group, of the servers below */
  /* Each HOST:PORT, ending with NULL. They replace what the file says of where the servers are. */
  const char* const* servers;
  int64_t worker_group;   /* decides which server group is used */
  double timeout_seconds; /* 0: the cluster's */
} opdock_pserver_options;

/* Connections are made when they are needed. */
opdock_error* opdock_pserver_connect(const opdock_pserver_options* options,
                                     opdock_pserver_client** client);
void opdock_pserver_release(opdock_pserver_client* client);

/* ---- Initialisation ---- */

typedef struct opdock_pserver_parameter {
  uint64_t struct_size;
  const char* name;
  const opdock_tensor* value; /* any dtype, but float32 if it has an optimizer */
  const char* optimizer;      /* a config as in optimizer.h; NULL: it is only stored */
  int64_t is_table;           /* it can be pushed and pulled by row */
  /* Factors on the optimizer's rate and weight decay. NULL is 1. */
  const float* rate_multiplier;
  const float* decay_multiplier;
} opdock_pserver_parameter;

/* Of all the clients that call it, one gets 1, and is to call opdock_pserver_initialize. The others
 * wait until that is done, and get 0. If the one dies first, another gets 1. */
opdock_error* opdock_pserver_elect(opdock_pserver_client* client, int32_t* is_elected);
/* Gives every server group all the parameters. A failure ends the client's term. With
 * OPD_CANCELLED nothing is wrong but that the term had ended: call opdock_pserver_elect again. */
opdock_error* opdock_pserver_initialize(opdock_pserver_client* client,
                                        const opdock_pserver_parameter* const* parameters,
                                        size_t count);

/* From here on, a call first waits for the parameters to be initialised. */
opdock_error* opdock_pserver_parameter_count(opdock_pserver_client* client, size_t* count);
/* The name and the shape are valid while the client lives. Either result may be NULL. */
opdock_error* opdock_pserver_describe(opdock_pserver_client* client, size_t index,
                                      const char** name, opdock_tensor* description);

/* ---- Training ---- */

/* A parameter's gradient or weights: all of them, or some rows of a table. */
typedef struct opdock_pserver_part {
  uint64_t struct_size;
  const char* name;
  opd_dtype dtype;
  opd_dtype rows_dtype; /* int32 or int64; OPD_DTYPE_NONE for the whole parameter */
  void* data;           /* a push only reads it */
  uint64_t byte_size;
  const void* rows; /* in any order; the gradients of a repeated row are summed */
  uint64_t rows_byte_size;
} opdock_pserver_part;

/* A list names each parameter at most once. */
opdock_error* opdock_pserver_push(opdock_pserver_client* client,
                                  const opdock_pserver_part* const* gradients, size_t count);
opdock_error* opdock_pserver_pull(opdock_pserver_client* client,
                                  const opdock_pserver_part* const* weights, size_t count);
/* Both in one round trip: the weights include these gradients' steps. A rate that is not NULL
 * replaces the optimizers' rates and schedules for this step, but not their multipliers. */
opdock_error* opdock_pserver_push_pull(opdock_pserver_client* client,
                                       const opdock_pserver_part* const* gradients,
                                       size_t gradient_count,
                                       const opdock_pserver_part* const* weights,
                                       size_t weight_count, const float* rate);

/* Waits until all server groups hold the same weights, which needs a pause in everybody's pushes.
 */
opdock_error* opdock_pserver_settle(opdock_pserver_client* client);
/* Returns when every server has written a checkpoint. */
opdock_error* opdock_pserver_checkpoint(opdock_pserver_client* client);

#ifdef __cplusplus
}
#endif

#endif
