/* One use of an operator in a net. */
#ifndef OPDOCK_ABI_NODE_H
#define OPDOCK_ABI_NODE_H

#include "opdock/abi/value.h"

/* A net held in an attribute; see opd_nested_nets. */
typedef struct opd_net opd_net;

typedef int32_t opd_attribute_type;
enum {
  OPD_ATTRIBUTE_ANY = 0, /* in a definition: pass on whatever the net gives */
  OPD_ATTRIBUTE_INT = 1,
  OPD_ATTRIBUTE_FLOAT = 2,
  OPD_ATTRIBUTE_STRING = 3,
  OPD_ATTRIBUTE_NET = 4,
  OPD_ATTRIBUTE_INTS = 5,
  OPD_ATTRIBUTE_FLOATS = 6,
  OPD_ATTRIBUTE_STRINGS = 7,
  OPD_ATTRIBUTE_NETS = 8,
  OPD_ATTRIBUTE_TENSOR = 9 /* only a definition that names this type is given one */
};

/* `count` values in the array that `type` selects; a single value is an array of one. */
typedef struct opd_attribute {
  uint64_t struct_size;
  const char* name;
  opd_attribute_type type;
  int32_t is_default; /* taken from the definition, as the net does not give it */
  int64_t count;
  const int64_t* ints;
  const float* floats;
  const char* const* strings;
  const uint64_t* string_sizes; /* for strings that hold zero bytes; a plugin may leave it NULL */
  const opd_net* const* nets;
  /* Dense and in the CPU's memory. From a plugin, only kind, dtype, rank, shape and data count. */
  const opd_value* tensor;
} opd_attribute;

/* From the host, a node has the attributes that its definition declares and no others, converted to
 * the declared types and completed with defaults. */
typedef struct opd_node {
  uint64_t struct_size;
  const char* type; /* "Name", "domain::Name" or "domain::Name@version" */
  const char* engine;
  const char* device;
  const char* const* inputs; /* blob names */
  const char* const* outputs;
  const opd_attribute* const* attributes;
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  int32_t device_index;
} opd_node;

/* For a node that a gradient maker or an expansion emits. */
enum {
  OPD_EMIT_INHERIT = 1 /* take the original node's attributes and engine, unless given anew */
};

#endif
