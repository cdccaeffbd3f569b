find_package(doctest REQUIRED)
find_package(Threads REQUIRED)
set(OPDOCK_TEST_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python with pytest and NumPy")

# The tests' own code only checks, so it is compiled for the speed of the build.
add_compile_options(-O0 -Wall -Wextra -Wno-missing-field-initializers)

opdock_add_plugin(c_plugin support/c_plugin.c)
target_compile_options(c_plugin PRIVATE -Wpedantic)
set_target_properties(c_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

opdock_add_plugin(rival support/rival.cpp)
opdock_add_plugin(lion ${PROJECT_SOURCE_DIR}/examples/plugins/lion/lion.cpp)
set_target_properties(rival lion PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(support support/delayed_streams.cpp support/devices.cpp support/probes.cpp support/support.cpp)
opdock_maybe_join_folders(support)
add_library(test_support STATIC ${support} support/delayed_device.cpp support/main.cpp)
target_link_libraries(test_support PUBLIC opdock_conformance doctest::doctest Threads::Threads)
add_dependencies(test_support bundled_plugins)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources EXCLUDE REGEX "steady_state|/tests/(emulator|pserver|plugins/cuda|plugins/nccl|plugins/opencl)/")
if(OPDOCK_SANITIZE STREQUAL "thread")
  # It runs these two suites alone.
  foreach(source IN LISTS sources)
    file(STRINGS ${source} threaded REGEX "\"(executors|kernels)\"")
    if(NOT threaded)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
endif()
opdock_maybe_join_folders(sources)
add_executable(opdock-tests ${sources})
target_link_libraries(opdock-tests PRIVATE test_support opdock_train)
target_compile_definitions(opdock-tests PRIVATE OPDOCK_C_PLUGIN="$<TARGET_FILE:c_plugin>")
target_precompile_headers(opdock-tests PRIVATE support/support.hpp)
add_dependencies(opdock-tests c_plugin)

add_executable(opdock-steady-state host/steady_state_test.cpp)
target_link_libraries(opdock-steady-state PRIVATE test_support)

add_test(NAME unit COMMAND opdock-tests --test-suite-exclude=kernels,executors)
add_test(NAME executors COMMAND opdock-tests --test-suite=executors)
add_test(NAME steady_state COMMAND opdock-steady-state)
foreach(plugin images vision extras features cpu)
  # With a sanitizer, all but the first take minutes.
  if(TARGET ${plugin} AND (plugin STREQUAL images OR NOT OPDOCK_SANITIZE))
    add_test(NAME all_checks_on_${plugin} COMMAND opdock conform --plugin $<TARGET_FILE:${plugin}>)
  endif()
endforeach()
add_test(NAME suite_as_dag COMMAND opdock conform --net-type dag --threads 2)

# Every vector target; those that the machine lacks are reported as skipped.
find_package(hwy 1.0 CONFIG REQUIRED)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(targets AVX3_SPR AVX3_ZEN4 AVX3_DL AVX3 AVX2 SSE4 SSE2)
else()
  set(targets NEON)
endif()
if(hwy_VERSION VERSION_LESS 1.0.4)
  list(REMOVE_ITEM targets AVX3_SPR AVX3_ZEN4 AVX3_DL SSE2)
endif()
foreach(target IN LISTS targets ITEMS PORTABLE)
  add_test(NAME kernels_on_${target} COMMAND opdock-tests --test-suite=kernels)
  add_test(NAME suite_on_${target} COMMAND opdock conform)
  set_tests_properties(kernels_on_${target} suite_on_${target} PROPERTIES
    ENVIRONMENT OPDOCK_CPU_TARGET=${target}
    SKIP_REGULAR_EXPRESSION "but this machine's targets are")
endforeach()

include(plugins/cuda/tests.cmake)
include(plugins/nccl/tests.cmake)
add_subdirectory(fuzz)
include(plugins/opencl/tests.cmake)
include(pserver/tests.cmake)
include(python/tests.cmake)

function(add_python_test name marks)
  add_test(NAME ${name}
    COMMAND ${OPDOCK_TEST_PYTHON} -B -m pytest -q -rs -m "${marks}" ${CMAKE_CURRENT_SOURCE_DIR}/cli)
  # The cost starts these long tests first, so that no core is idle at the end.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OPDOCK=$<TARGET_FILE:opdock> COST 100)
endfunction()
add_python_test(command_line "not real_data and not slow and not install and not opencl and not faulty and not rehearsal")
if(NOT OPDOCK_SANITIZE)
  add_python_test(installed_tree install)
  add_python_test(many_processes slow)
  # A sanitizer would stop these plugins before the suite could catch them.
  opdock_add_plugin(faulty conformance/faulty/operators.cpp conformance/faulty/plugin.cpp)
  opdock_add_plugin(subtle conformance/subtle/engines.cpp conformance/subtle/operators.cpp conformance/subtle/plugin.cpp)
  target_compile_options(subtle PRIVATE -O1) # it runs on millions of elements
  add_library(untidy MODULE conformance/untidy.c)
  target_link_libraries(untidy PRIVATE opdock::sdk)
  add_library(vendor SHARED conformance/vendor.c)
  opdock_add_plugin(with_vendor support/c_plugin.c)
  target_link_libraries(with_vendor PRIVATE -Wl,--no-as-needed vendor)
  set_target_properties(faulty subtle untidy vendor with_vendor PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_python_test(faulty_plugins faulty)
  add_python_test(gpu_check_rehearsal rehearsal)
  add_test(NAME design
    COMMAND ${OPDOCK_TEST_PYTHON} -B ${PROJECT_SOURCE_DIR}/scripts/check_design.py ${PROJECT_BINARY_DIR})
  set(pytest ${OPDOCK_TEST_PYTHON} -B -m pytest -q -rs)
  add_test(NAME design_breaches COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/design)
  add_test(NAME compatibility COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/compat)
  set_tests_properties(design_breaches compatibility PROPERTIES
    ENVIRONMENT "OPDOCK=$<TARGET_FILE:opdock>;PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts")
  add_python_test(examples real_data)
  set_tests_properties(examples PROPERTIES RUN_SERIAL ON)
  add_test(NAME manual
    COMMAND ${OPDOCK_TEST_PYTHON} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/docs)
  set_tests_properties(manual PROPERTIES COST 100
    ENVIRONMENT "OPDOCK=$<TARGET_FILE:opdock>;OPDOCK_PYTHON=${Python_EXECUTABLE}")
endif()

add_test(NAME large COMMAND sh -c "[ -n \"$OPDOCK_LARGE_TESTS\" ] || exit 77; exec \"$0\" --no-skip --test-suite=large"
  $<TARGET_FILE:opdock-tests>)
set_tests_properties(large PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)
