/* What a blob holds. */
#ifndef OPDOCK_ABI_VALUE_H
#define OPDOCK_ABI_VALUE_H

#include "opdock/abi/base.h"

#define OPD_MAX_RANK 16
#define OPD_UNKNOWN_DIM (-1) /* known only at run time */
/* Only for an output that a nested net writes: it can be fetched, but no operator can read it. */
#define OPD_UNKNOWN_RANK (-1)
#define OPD_ALIGNMENT 64 /* of scratch and derived memory; a tensor may have only its dtype's */

/* DLPack's type code in the low byte, and the width in bits in the next. */
typedef int32_t opd_dtype;
enum {
  OPD_DTYPE_NONE = 0,
  OPD_INT8 = 0x0800,
  OPD_INT16 = 0x1000,
  OPD_INT32 = 0x2000,
  OPD_INT64 = 0x4000,
  OPD_UINT8 = 0x0801,
  OPD_UINT16 = 0x1001,
  OPD_FLOAT16 = 0x1002,
  OPD_FLOAT32 = 0x2002,
  OPD_FLOAT64 = 0x4002,
  OPD_BOOL = 0x0806, /* one byte, 0 or 1 */
  OPD_UINT32 = 0x2001,
  OPD_UINT64 = 0x4001,
  OPD_BFLOAT16 = 0x1004
};

typedef int32_t opd_kind;
enum {
  OPD_ABSENT = 0,
  OPD_TENSOR = 1,
  OPD_STRINGS = 2, /* string i is the uint8 `values` from offsets[i] up to offsets[i + 1] */
  OPD_OBJECT = 3   /* an instance of an opd_type */
};

/* Indices and offsets are int64. Indices are ascending and unique (for csr, within each row). */
typedef int32_t opd_storage;
enum {
  OPD_DENSE = 0,
  OPD_ROW_SPARSE = 1, /* `values` holds the rows named by `indices`; the others are zero */
  OPD_CSR = 2         /* row i has the columns and values from offsets[i] up to offsets[i + 1] */
};

enum {
  OPD_VALUE_CONSTANT = 1 /* the same in every run of this plan, so it may be folded or packed */
};

/* A view that the host owns. Tensors are contiguous and row-major. */
typedef struct opd_value {
  uint64_t struct_size;
  opd_kind kind;
  opd_dtype dtype;
  opd_storage storage;
  int32_t rank;
  const int64_t* shape; /* the logical shape, for sparse storage too */
  int64_t count;        /* the product of `shape`, or OPD_UNKNOWN_DIM */
  /* The first element in the CPU's memory, or the object. NULL on another device, for sparse
   * storage, and during planning unless the contents are known by then. */
  void* data;
  void* buffer;         /* the device's handle, which need not be a pointer */
  uint64_t byte_offset; /* of the first element in `buffer` */
  const char* device;   /* "cpu", "cuda", ... */
  int32_t device_index;
  uint32_t flags;
  /* Dense components of sparse and string tensors, NULL where the layout has none. */
  const struct opd_value* values;
  const struct opd_value* indices;
  const struct opd_value* offsets;
  const char* type_name; /* of an object */
} opd_value;

/* Where opd_type.save sends its bytes. */
typedef struct opd_writer {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  opd_status (*write)(void* host, const void* bytes, uint64_t size);
} opd_writer;

/* A kind of object that a plugin keeps in blobs. Inference may give one a dtype and a shape, to
 * tell other inference what it holds. Give both save and load, or neither: the type is then
 * transient, and checkpoints leave it to the init net. An object pins its plugin. */
typedef struct opd_type {
  uint64_t struct_size;
  const char* name;
  void* user;
  void (*destroy)(void* user, void* object);
  opd_status (*save)(void* user, const void* object, const opd_writer* writer);
  opd_status (*load)(void* user, const void* bytes, uint64_t size, void** object,
                     const opd_call* call);
} opd_type;

#endif
