/* A version 2 plugin, with an operator that expands, and a reader. Its format is the
 * bytes "V2ADD" and then one byte, which the model adds to x twice. */
#include <opdock/abi.h>
#include <string.h>

static const char kMagic[] = "V2ADD";
enum { kMagicSize = sizeof kMagic - 1 };

static opd_node node_of(const char* type, const char* const* inputs, const char* const* output) {
  const opd_node node = {.struct_size = sizeof node,
                         .type = type,
                         .inputs = inputs,
                         .outputs = output,
                         .input_count = 2,
                         .output_count = 1};
  return node;
}

static opd_status expand(void* user, const opd_expand_context* c) {
  const char* sum = c->node->inputs[0];
  (void)user;
  if (!c->device_has_kernel(c->host, "cpu", "Add", OPD_FLOAT32)) return c->fail(c->host, "no Add");
  for (int turn = 0; turn < 2; ++turn) {
    const char* inputs[] = {sum, c->node->inputs[1]};
    const opd_node add = node_of("Add", inputs, &sum);
    sum = c->temporary(c->host);
    if (c->emit(c->host, &add, 0) != OPD_OK) return OPD_FAILED;
  }
  return c->set_output(c->host, 0, sum);
}

static int32_t recognizes(void* user, const void* bytes, uint64_t size) {
  (void)user;
  return size == kMagicSize + 1 && memcmp(bytes, kMagic, kMagicSize) == 0;
}

static opd_status read_model(void* user, const opd_read_context* c) {
  const float term = ((const unsigned char*)c->bytes)[kMagicSize];
  const opd_value scalar = {.struct_size = sizeof scalar, .kind = OPD_TENSOR, .dtype = OPD_FLOAT32};
  const opd_value matrix = {.struct_size = sizeof matrix,
                            .kind = OPD_TENSOR,
                            .dtype = OPD_FLOAT32,
                            .rank = 2,
                            .shape = (const int64_t[]){OPD_UNKNOWN_DIM, 3}};
  const opd_port x = {sizeof x, "x", &matrix, (const char* const[]){"batch", NULL}};
  const opd_port y = {sizeof y, "y", NULL, NULL};
  const opd_node node = node_of("v2::AddTwice", (const char* const[]){"x", "term"}, &y.name);
  (void)user;
  c->add_constant(c->host, "term", &scalar, &term, sizeof term);
  c->add_input(c->host, c->net, &x);
  c->add_output(c->host, c->net, &y);
  c->add_metadata(c->host, "format", "v2", 2);
  return c->add_node(c->host, c->net, &node, "the sum");
}

static opd_status init(void* user, const opd_host* host, const opd_registrar* r, void** state) {
  const opd_slot x = {sizeof x, "X", "Any shape.", 0};
  const opd_slot term = {sizeof term, "term", "It broadcasts to X.", 0};
  const opd_slot y = {sizeof y, "Y", "The shape of X.", 0};
  const opd_operator add_twice = {.struct_size = sizeof add_twice,
                                  .domain = "v2",
                                  .name = "AddTwice",
                                  .doc = "X + 2 term.",
                                  .inputs = (const opd_slot* const[]){&x, &term},
                                  .outputs = (const opd_slot* const[]){&y},
                                  .input_count = 2,
                                  .output_count = 1,
                                  .expand = expand};
  const opd_reader reader = {sizeof reader, "v2add", "One sum.", NULL, recognizes, read_model, 0};
  (void)user, (void)host, (void)state;
  r->add_operator(r->host, &add_twice);
  return r->add_reader(r->host, &reader);
}

OPD_EXPORT const opd_plugin* opdock_plugin_entry(const opd_host* host) {
  static const opd_plugin plugin = {sizeof plugin,   "v2_formats", "2.0", 1,
                                    OPD_ABI_VERSION, NULL,         init,  NULL};
  (void)host;
  return &plugin;
}
