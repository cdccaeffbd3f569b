// Operators that few models need: signals, text, determinants, packed digits and GGUF's blocks.
#include "opdock/plugin.hpp"

namespace opdock::extras {

void add_determinant(Registry& registry);
void add_digits(Registry& registry);
void add_fourier(Registry& registry);
void add_gguf_blocks(Registry& registry);
void add_mel(Registry& registry);
void add_ngrams(Registry& registry);
void add_numerals(Registry& registry);
void add_strings(Registry& registry);

static void add_all(Registry& registry) {
  registry.serve_any_size();
  add_determinant(registry);
  add_digits(registry);
  add_fourier(registry);
  add_gguf_blocks(registry);
  add_mel(registry);
  add_ngrams(registry);
  add_numerals(registry);
  add_strings(registry);
}

}  // namespace opdock::extras

OPDOCK_PLUGIN("extras", OPDOCK_VERSION, opdock::extras::add_all)
