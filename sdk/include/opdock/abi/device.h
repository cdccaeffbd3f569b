/* A kind of device: its memory, copies, streams and events. Buffers, streams and events are opaque
 * handles. `index` says which device of the kind is meant. Any thread may make any call, but
 * only one at a time uses a stream. */
#ifndef OPDOCK_ABI_DEVICE_H
#define OPDOCK_ABI_DEVICE_H

#include "opdock/abi/base.h"

typedef int32_t opd_memory_kind;
enum {
  OPD_MEMORY_DEVICE = 0,
  OPD_MEMORY_PINNED = 1 /* the CPU's memory, fit for asynchronous copies; the handle is a pointer */
};

enum {
  OPD_DEVICE_POINTER_HANDLES = 1, /* a buffer handle is an address, to which offsets can be added */
  /* A test tool that stands in for hardware. Results are labelled so, and every tensor gets a
   * buffer of exactly its size, so that a sanitizer sees each overrun. */
  OPD_DEVICE_EMULATED = 2,
  /* Two streams may not write one buffer at a time, even in different places. A DAG then gets a
   * single stream. */
  OPD_DEVICE_ONE_WRITER = 4
};

/* The host sets struct_size; the plugin fills what fits. Text lives until the plugin shuts down. */
typedef struct opd_device_properties {
  uint64_t struct_size;
  const char* description;
  uint64_t memory_size;
  uint64_t largest_buffer;
  uint64_t offset_alignment; /* of a tensor's byte offset in a buffer */
  uint32_t flags;
} opd_device_properties;

/* In place of an index: the handle is a pointer to the CPU's memory. */
#define OPD_CPU_MEMORY (-1)

typedef struct opd_copy {
  uint64_t struct_size;
  const void* source;
  void* target;
  uint64_t source_offset;
  uint64_t target_offset;
  uint64_t size;
  int32_t source_index;
  int32_t target_index;
} opd_copy;

typedef struct opd_device {
  uint64_t struct_size;
  const char* name;      /* "cuda" */
  int32_t netdef_number; /* its DeviceOption.device_type, or 0 if it has none */
  int32_t count;         /* how many there are; with 0, its kernels lie dormant */
  const char* why_none;  /* shown to the user if `count` is 0 */
  void* user;            /* valid until the plugin shuts down */

  opd_status (*describe)(void* user, int32_t index, opd_device_properties* properties,
                         const opd_call* call);
  /* Called on a thread before it runs kernels for this device. May be NULL. */
  opd_status (*make_current)(void* user, int32_t index, const opd_call* call);

  /* The host caches buffers, so this need not be fast. `size` is never 0. */
  opd_status (*allocate)(void* user, int32_t index, opd_memory_kind kind, uint64_t size,
                         void** buffer, const opd_call* call);
  /* No queued work uses the buffer any more: the host keeps stream order in its cache. */
  void (*release)(void* user, int32_t index, opd_memory_kind kind, void* buffer);
  /* Queues a copy of at least one byte. The CPU's memory stays in place until the stream has been
   * finished. OPD_UNSUPPORTED between two devices makes the host go through its own memory. */
  opd_status (*copy)(void* user, const opd_copy* copy, void* stream, const opd_call* call);

  /* A stream runs its work in order. A device that does all work at once leaves these NULL. */
  opd_status (*create_stream)(void* user, int32_t index, void** stream, const opd_call* call);
  void (*destroy_stream)(void* user, void* stream);
  /* Blocks until the stream is idle. Fails if any of its work did. */
  opd_status (*finish_stream)(void* user, void* stream, const opd_call* call);

  opd_status (*create_event)(void* user, int32_t index, void** event, const opd_call* call);
  void (*destroy_event)(void* user, void* event);
  /* The event completes when the work now queued on the stream has. It may be recorded again. */
  opd_status (*record_event)(void* user, void* event, void* stream, const opd_call* call);
  /* Later work on `stream` waits for the event's last recording, on any device of this kind. */
  opd_status (*wait_event)(void* user, void* event, void* stream, const opd_call* call);

  /* For other plugins' kernels: the vendor's own object behind a stream ("cuda_stream"), or a
   * resource tied to it ("cudnn"). The device keeps owning it. May be NULL. */
  opd_status (*resource)(void* user, void* stream, const char* name, void** resource,
                         const opd_call* call);
  /* The device's own optional interfaces, such as opd_device_graphs. May be NULL. */
  const void* (*find_interface)(void* user, const char* name, int32_t version);

  /* The host puts these two around its use of a thread, so that make_current leaves the program's
   * own choice of a device as it was. Both may be NULL. */
  void* (*save_current)(void* user);
  void (*restore_current)(void* user, void* saved);
} opd_device;

/* Recording a stream's work once, to replay it at the cost of one launch. Streams that wait for an
 * event of the recorded one join the recording, and it waits for them before it ends. */
#define OPD_DEVICE_GRAPHS "opdock.device_graphs"
typedef struct opd_device_graphs {
  uint64_t struct_size;
  /* Until `end`, what is queued is recorded and does not run. */
  opd_status (*begin)(void* user, void* stream, const opd_call* call);
  /* Leaves the stream usable, also if it fails. */
  opd_status (*end)(void* user, void* stream, void** graph, const opd_call* call);
  opd_status (*launch)(void* user, void* graph, void* stream, const opd_call* call);
  void (*destroy)(void* user, void* graph);
} opd_device_graphs;

#endif
