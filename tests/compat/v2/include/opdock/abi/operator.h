/* What an operator means, on every device: its definition, inference and gradient. These callbacks
 * are pure functions of their context, and may be called from several threads at once. */
#ifndef OPDOCK_ABI_OPERATOR_H
#define OPDOCK_ABI_OPERATOR_H

#include "opdock/abi/expand.h"
#include "opdock/abi/node.h"
#include "opdock/abi/value.h"

/* Inference checks the inputs and describes every output. It runs at planning and when sizes
 * change; nodes that differ only in their names and weights may share one answer. Dtypes and ranks
 * are known, but any dimension may be OPD_UNKNOWN_DIM. If one was, it runs again before the kernel,
 * with the real shapes. So a kernel sees only shapes that inference has accepted. */
typedef struct opd_infer_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node;
  const opd_value* const* inputs;
  /* Reads kind, dtype, rank, shape and type_name. A dimension that is left unknown although the
   * inputs are known is for the kernel to choose, with allocate_output. */
  opd_status (*set_output)(void* host, int32_t index, const opd_value* description);
  /* After set_output, the memory for the elements of an OPD_SLOT_INFERRED output. It must be filled
   * whenever the inputs' shapes, and the contents of those that inference reads, are known. */
  opd_status (*contents)(void* host, int32_t index, void** elements);
  opd_find_interface_fn find_interface;
} opd_infer_context;

typedef int32_t opd_dispatch;
enum {
  OPD_DISPATCH_DENSE = 0,   /* all is dense: run a dense kernel */
  OPD_DISPATCH_SPARSE = 1,  /* run a sparse kernel on the inputs as they are stored */
  OPD_DISPATCH_DENSIFY = 2, /* convert the inputs, under the fallback policy; run a dense kernel */
  OPD_DISPATCH_UNSUPPORTED = 3
};

typedef struct opd_storage_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node; /* with its device */
  const opd_storage* inputs;
  opd_storage* outputs; /* to be filled; dense at first */
  opd_dispatch* dispatch;
} opd_storage_context;

/* A gradient maker emits the operators that compute the inputs' gradients from the outputs'. It may
 * read the node's inputs and outputs, even ones that the net overwrites later; it writes only names
 * that it got from input_gradient or temporary. Names stay valid until the maker returns. */
typedef struct opd_gradient_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node;
  const int32_t* input_is_wanted;     /* a hint: unwanted gradients are dropped anyway */
  const int32_t* output_has_gradient; /* at least one has */
  /* The blob with an output's gradient. Where there is none, the host makes one of zeros. */
  const char* (*output_gradient)(void* host, int32_t index);
  /* The blob that an input's gradient must now be written to. An input for which neither this nor
   * pass_gradient is called has none. The host adds up the gradients of a blob's several uses. */
  const char* (*input_gradient)(void* host, int32_t index);
  /* Declares that an existing blob is this input's gradient. */
  opd_status (*pass_gradient)(void* host, int32_t index, const char* blob);
  const char* (*temporary)(void* host);
  /* The device is the forward node's. */
  opd_status (*emit)(void* host, const opd_node* node, uint32_t flags);
  opd_find_interface_fn find_interface;
} opd_gradient_context;

enum {
  OPD_PARAMETER_UNTRAINED = 1 /* the optimizer leaves it alone, as it does running statistics */
};

/* A float32 tensor that a trainer creates for a layer. */
typedef struct opd_parameter {
  uint64_t struct_size;
  const char* name; /* within the layer, such as "w" */
  const int64_t* shape;
  int64_t rank;
  /* The type and attributes of an operator without inputs, such as "GaussianFill", that gives the
   * first values. It gets the attribute "shape". */
  const opd_node* fill;
  uint64_t flags;
} opd_parameter;

/* Where an operator is a layer of a model, it may say which of its inputs the trainer must create.
 * The node has the layer's own inputs alone, and no outputs. The answer must not depend on the size
 * of the batch. */
typedef struct opd_layer_context {
  uint64_t struct_size;
  void* host;
  opd_fail_fn fail;
  const opd_node* node;
  const opd_value* const* inputs; /* dtype, shape and storage */
  /* How many outputs for each example the model asks of the layer. */
  int64_t (*size)(void* host);
  /* Makes it the node's next input. The first one is the layer's weights. The host copies it. */
  opd_status (*add_parameter)(void* host, const opd_parameter* parameter);
  opd_find_interface_fn find_interface;
} opd_layer_context;

enum {
  OPD_SLOT_OPTIONAL = 1, /* optional slots are filled in order, as far as the node's count allows */
  OPD_SLOT_VARIADIC = 2, /* takes all the blobs that are left over; one such slot at most */
  OPD_SLOT_SHAPE_ONLY = 4,        /* input: its elements are never read, and may be gone */
  OPD_SLOT_READ_BY_INFERENCE = 8, /* input: inference reads `data`, which is NULL until known */
  OPD_SLOT_INFERRED = 16,         /* output: inference gives its contents; no kernel writes it */
  OPD_SLOT_VIEW = 32, /* output: input 0's elements in another shape; no kernel writes it */
  /* An optional input. If it is the first that a node leaves out, and there is a blob with the
   * slot's name, the node gets that. */
  OPD_SLOT_IMPLICIT = 64,
  /* For an operator that spans the devices of one kind. Such an input stays on whichever of them
   * holds it. Such an output is on the device of the input that has its name, or else its position.
   * The kernel's stream must wait for the work that it queues on others. */
  OPD_SLOT_ANY_DEVICE = 128,
  /* An optional input that a node may leave out and still give later ones. Its name is then empty,
   * and its value OPD_ABSENT. */
  OPD_SLOT_SKIPPABLE = 256
};

/* An operator whose outputs are all inferred or views needs no kernel on any device. */
typedef struct opd_slot {
  uint64_t struct_size;
  const char* name;
  const char* doc;
  uint32_t flags;
} opd_slot;

typedef struct opd_attribute_spec {
  uint64_t struct_size;
  const char* name;
  const char* doc;
  opd_attribute_type type;
  int32_t is_required;
  const opd_attribute* default_value; /* may be NULL */
} opd_attribute_spec;

/* Kernels accept that this output and this input are the same memory. The host uses that freely,
 * where both have one dtype and shape. This is the only way in which an input ever changes. */
typedef struct opd_in_place {
  uint64_t struct_size;
  int32_t input; /* positions in the node, not slots */
  int32_t output;
  int32_t is_required; /* they always are the same memory, and the net must name them alike */
} opd_in_place;

enum {
  OPD_OPERATOR_SIDE_EFFECT = 1, /* always runs, and in the net's order among its kind */
  OPD_OPERATOR_RANDOM = 2,      /* gets a seed, and is never folded */
  OPD_OPERATOR_COLLECTIVE = 4,  /* as a side effect, so that every rank starts them in one order */
  /* For these two, running on the CPU in a net for another device is no fallback. */
  OPD_OPERATOR_ON_CPU = 8,    /* bookkeeping, such as a counter: its results stay there */
  OPD_OPERATOR_FROM_CPU = 16, /* data that the net itself holds: its results move to the device */
  /* Its nested nets use the blobs of the net around it. The host adds those to the node's inputs
   * and outputs, which must be variadic, and never runs its inference just before the kernel. */
  OPD_OPERATOR_SHARES_SCOPE = 32,
  /* The rest are traits, which tell rewrites what they may do. With this one, each element of the
   * output depends on the inputs' elements at its own position alone, and inputs of one rank may
   * broadcast. So the operator does the same in any layout. */
  OPD_OPERATOR_ELEMENTWISE = 64,
  /* Its first input and output are images, in the layout that its attribute "order" names: "NCHW"
   * or "NHWC". Its other inputs and its attributes are the same in both. */
  OPD_OPERATOR_ANY_ORDER = 128
};

typedef int32_t opd_gradient_kind;
enum {
  OPD_GRADIENT_MISSING = 0,  /* nobody has written it: differentiating through it is an error */
  OPD_GRADIENT_MAKER = 1,    /* make_gradient emits it */
  OPD_GRADIENT_NONE = 2,     /* gradients stop here */
  OPD_GRADIENT_FORBIDDEN = 3 /* differentiating through it is a mistake */
};

/* The jobs for which the host inserts an operator. One operator holds each. */
typedef int32_t opd_role;
enum {
  OPD_ROLE_NONE = 0,
  OPD_ROLE_ACCUMULATE = 1, /* the sum of any number of inputs */
  OPD_ROLE_FILL_LIKE = 2,  /* float32 in the input's shape, filled with the attribute "value" */
  OPD_ROLE_IDENTITY = 3,   /* its input under another name */
  /* Its input in the storage that the attribute "stype" names. A second input is an earlier value
   * of the same blob: a row_sparse result then keeps the rows that it stored, even if they are
   * zero. */
  OPD_ROLE_CONVERT_STORAGE = 4,
  OPD_ROLE_GIVEN_FILL = 5, /* the tensor that the attributes "shape", "values" and "dtype" give */
  /* A session keeps a tensor from run to run in two blobs: a store, which may have room to spare,
   * and an extent, which is empty and has the tensor's shape with a last axis of 0. */
  OPD_ROLE_READ_STATE = 6, /* the tensor, from its store and its extent */
  OPD_ROLE_WRITE_STATE = 7 /* a store and an extent for its input */
};

/* A check of the conformance suite that does not hold for an operator, such as "sparse" for a lazy
 * update. The report shows the reason. */
typedef struct opd_exemption {
  uint64_t struct_size;
  const char* check;
  const char* reason;
} opd_exemption;

typedef struct opd_operator {
  uint64_t struct_size;
  const char* domain; /* NULL or "" for the standard operators */
  const char* name;
  const char* doc;
  int32_t version; /* 0 means 1. A net that names no version gets the oldest. */
  uint32_t flags;
  const opd_slot* const* inputs;
  const opd_slot* const* outputs;
  const opd_attribute_spec* const* attributes;
  const opd_in_place* const* in_place;
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  int32_t in_place_count;
  opd_role role;
  opd_gradient_kind gradient;
  void* user; /* valid until the plugin shuts down */
  opd_status (*infer)(void* user, const opd_infer_context* context);
  /* If NULL, outputs are dense and sparse inputs are densified. */
  opd_status (*infer_storage)(void* user, const opd_storage_context* context);
  opd_status (*make_gradient)(void* user, const opd_gradient_context* context);
  const opd_exemption* const* exemptions;
  int64_t exemption_count;
  /* May be NULL. An operator that always expands needs neither inference nor a kernel. */
  opd_status (*expand)(void* user, const opd_expand_context* context);
  opd_status (*declare_parameters)(void* user, const opd_layer_context* context); /* may be NULL */
} opd_operator;

#endif
