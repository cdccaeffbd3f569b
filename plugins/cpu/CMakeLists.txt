find_package(hwy 1.0 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
opdock_add_plugin(cpu ${sources})
opdock_product_target(cpu)
set_target_properties(cpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opdock/plugins)
target_include_directories(cpu PRIVATE .)
target_link_libraries(cpu PRIVATE hwy::hwy)
target_precompile_headers(cpu PRIVATE <cmath> <opdock/plugin.hpp>)
target_compile_definitions(cpu PRIVATE
  OPDOCK_VERSION="${PROJECT_VERSION}"
  # The loops keep vectors in arrays, which rules out targets of unknown width. SSSE3 would add
  # little to SSE4 and the scalar code.
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

install(TARGETS cpu LIBRARY DESTINATION lib/opdock/plugins)
