# The OpenCL plugin. tests/CMakeLists.txt includes this.
if(NOT TARGET opencl)
  return()
endif()

file(GLOB opencl_tests CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*_test.cpp)
add_executable(opdock-opencl-tests ${opencl_tests})
target_link_libraries(opdock-opencl-tests PRIVATE test_support opencl_runtime)
target_compile_definitions(opdock-opencl-tests PRIVATE OPDOCK_OPENCL_PLUGIN="$<TARGET_FILE:opencl>")
add_dependencies(opdock-opencl-tests opencl)

add_test(NAME opencl_without_platform COMMAND opdock-opencl-tests --test-suite=without_platform)

# They share the caches, and take turns so that each kernel is compiled once. PoCL would compile it
# again for each group size, were it not told to use its general form.
function(add_opencl_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  set(caches ${CMAKE_CURRENT_BINARY_DIR}/opencl_caches)
  list(APPEND test_ENVIRONMENT OPDOCK=$<TARGET_FILE:opdock> OPDOCK_OPENCL_CACHE=${caches}/programs
    POCL_CACHE_DIR=${caches}/pocl POCL_WORK_GROUP_SPECIALIZATION=0)
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${test_ENVIRONMENT}"
    RESOURCE_LOCK opencl_caches
    SKIP_REGULAR_EXPRESSION "there is no OpenCL platform;no OpenCL platform has a device")
endfunction()

set(suite opdock conform --device opencl:0 --fallback fail)
set(kernels opdock-opencl-tests --test-suite-exclude=without_platform)
add_opencl_test(suite_on_opencl COMMAND ${suite})
add_opencl_test(suite_on_opencl_in_odd_groups COMMAND ${suite} --net-type dag --threads 2
  ENVIRONMENT POCL_MAX_WORK_GROUP_SIZE=13)
# PoCL's tanh stops short of 1, which this gradient must not magnify.
add_opencl_test(mish_on_opencl COMMAND opdock conform --plugin $<TARGET_FILE:opencl> --filter Mish*)
add_opencl_test(kernels_on_opencl COMMAND ${kernels})
add_opencl_test(kernels_on_opencl_in_odd_groups COMMAND ${kernels}
  ENVIRONMENT POCL_MAX_WORK_GROUP_SIZE=13)
add_opencl_test(examples_on_opencl
  COMMAND ${OPDOCK_TEST_PYTHON} -B -m pytest -q -rs -m opencl ${CMAKE_CURRENT_SOURCE_DIR}/cli)
# One of its tests hides the platforms, and a failure there is no reason to skip.
set_tests_properties(examples_on_opencl PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED[^\n]*OpenCL platform")
