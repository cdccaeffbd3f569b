add_library(fuzz_targets OBJECT seeds.cpp targets.cpp training_targets.cpp)
target_link_libraries(fuzz_targets PUBLIC opdock_conformance opdock_train)
target_compile_definitions(fuzz_targets PRIVATE OPDOCK_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

add_executable(opdock-libfuzzer EXCLUDE_FROM_ALL libfuzzer.cpp)
target_link_libraries(opdock-libfuzzer PRIVATE fuzz_targets)
target_link_options(opdock-libfuzzer PRIVATE -fsanitize=fuzzer)
add_dependencies(opdock-libfuzzer bundled_plugins)

add_executable(opdock-mutate mutate.cpp)
target_link_libraries(opdock-mutate PRIVATE fuzz_targets)
add_dependencies(opdock-mutate bundled_plugins)
add_test(NAME fuzz COMMAND opdock-mutate 2000)

# Without sanitizers, these would find little.
if(NOT OPDOCK_SANITIZE)
  set_target_properties(fuzz_targets opdock-mutate PROPERTIES EXCLUDE_FROM_ALL ON)
  set_tests_properties(fuzz PROPERTIES DISABLED ON)
endif()
