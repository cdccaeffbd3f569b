# What a program needs to embed opdock. The API itself is part of opdock_host.
install(FILES embed.h embed.hpp DESTINATION include/opdock)
install(FILES OpdockEmbed.cmake DESTINATION lib/cmake/opdock)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(opdock-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/opdock-config-version.cmake DESTINATION lib/cmake/opdock)

function(install_pkg_config component package description requires libraries)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/opdock.pc.in ${package}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${package}.pc DESTINATION lib/pkgconfig COMPONENT ${component})
endfunction()
install_pkg_config(core opdock "Runs nets of tensor operators" "" -lopdock)

option(OPDOCK_STATIC "Build the static library, with the CPU plugin and the ONNX reader linked in" ON)
if(NOT OPDOCK_STATIC OR OPDOCK_SANITIZE)
  return()
endif()

# Each plugin's objects become one, in which the entry point has a name of its own.
set(linked_plugins "")
foreach(plugin cpu onnx)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${plugin}_plugin.o)
  set(parts "$<FILTER:$<TARGET_OBJECTS:${plugin}>,EXCLUDE,/cmake_pch>")
  add_custom_command(OUTPUT ${object} DEPENDS ${plugin} "${parts}" COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_LINKER} -r -o ${object} "${parts}"
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym opdock_plugin_entry=opdock_${plugin}_plugin_entry ${object})
  list(APPEND linked_plugins ${object})
endforeach()

# The objects of the shared libraries serve again. It has no oneTBB.
add_library(opdock_static STATIC linked_plugins.cpp ../threads/tbb_pool.cpp ${linked_plugins}
  "$<FILTER:$<TARGET_OBJECTS:opdock_host>,EXCLUDE,/(installed_plugins|tbb_pool)[.]cpp|/cmake_pch>"
  $<TARGET_OBJECTS:opdock_schemas>)
opdock_product_target(opdock_static)
add_dependencies(opdock_static opdock_host)
target_include_directories(opdock_static PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(opdock_static PRIVATE opdock::sdk)
install(TARGETS opdock_static ARCHIVE DESTINATION lib COMPONENT static)
install_pkg_config(static opdock-static "Runs nets of tensor operators, with the CPU plugin and the ONNX reader linked in"
  "protobuf libhwy libxxhash" "-lopdock_static -lstdc++ -lm -ldl -pthread")
