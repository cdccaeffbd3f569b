# Newer protobuf must be found through its own package file, which also brings Abseil.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()

# For messages that are walked in place. It is headers alone, and has no package file.
find_path(OPDOCK_PROTOZERO protozero/pbf_reader.hpp REQUIRED)
add_library(opdock_protozero INTERFACE)
target_include_directories(opdock_protozero SYSTEM INTERFACE ${OPDOCK_PROTOZERO})

set(generated "")
foreach(schema IN ITEMS opdock/net opdock/model opdock/pserver)
  set(outputs ${CMAKE_CURRENT_BINARY_DIR}/${schema}.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/${schema}.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} ${schema}.proto
    DEPENDS ${schema}.proto)
  list(APPEND generated ${outputs})
endforeach()
add_custom_target(opdock_generated DEPENDS ${generated})

set(of_pserver ${generated})
list(FILTER of_pserver INCLUDE REGEX "/pserver[.]pb[.][a-z]+$")
list(REMOVE_ITEM generated ${of_pserver})
add_library(opdock_pserver_schema STATIC EXCLUDE_FROM_ALL ${of_pserver})
add_dependencies(opdock_pserver_schema opdock_generated)
target_compile_options(opdock_pserver_schema PRIVATE ${OPDOCK_COLD_OPTIONS})
target_include_directories(opdock_pserver_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(opdock_pserver_schema PUBLIC protobuf::libprotobuf)

add_library(opdock_schemas STATIC ${generated})
add_dependencies(opdock_schemas opdock_generated)
set_target_properties(opdock_schemas PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(opdock_schemas PRIVATE ${OPDOCK_COLD_OPTIONS})
# Without it, generated code logs to stderr about names that are not UTF-8, which proto2 allows.
target_compile_definitions(opdock_schemas PRIVATE NDEBUG)
target_include_directories(opdock_schemas SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(opdock_schemas PUBLIC protobuf::libprotobuf)

install(DIRECTORY . DESTINATION share/opdock/schemas FILES_MATCHING PATTERN *.proto PATTERN *.json)
