find_package(hwy 1.0 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# Each of these includes itself once for each vector target.
file(GLOB vector_sources CONFIGURE_DEPENDS simd/*.cpp)
# These run only at planning.
file(GLOB planning_sources CONFIGURE_DEPENDS rewrites/*.cpp)
list(REMOVE_ITEM sources ${vector_sources} ${planning_sources})
opdock_maybe_join_folders(sources)
opdock_maybe_join_folders(planning_sources)
set_source_files_properties(${planning_sources} PROPERTIES
  COMPILE_OPTIONS "${OPDOCK_SMALL_OPTIONS}" SKIP_PRECOMPILE_HEADERS ON)
opdock_add_plugin(cpu ${sources} ${planning_sources} ${vector_sources})
opdock_product_target(cpu)
if(OPDOCK_SANITIZE)
  set_source_files_properties(${vector_sources} PROPERTIES
    COMPILE_OPTIONS "${OPDOCK_HOT_OPTIONS}" SKIP_PRECOMPILE_HEADERS ON)
else()
  # Their loops are left to the compiler's vectoriser, which wants to know that no comparison traps.
  set_source_files_properties(simd/typed.cpp simd/quantization.cpp PROPERTIES
    COMPILE_OPTIONS "-O3;-fno-trapping-math;-ffp-contract=fast" SKIP_PRECOMPILE_HEADERS ON)
endif()
set_target_properties(cpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opdock/plugins)
target_include_directories(cpu PRIVATE .)
target_link_libraries(cpu PRIVATE hwy::hwy opdock_protozero)
target_link_options(cpu PRIVATE LINKER:--as-needed)
target_precompile_headers(cpu PRIVATE <cmath> <opdock/plugin.hpp>)
target_compile_definitions(cpu PRIVATE OPDOCK_VERSION="${PROJECT_VERSION}" ${OPDOCK_VECTOR_TARGETS})

install(TARGETS cpu LIBRARY DESTINATION lib/opdock/plugins)
