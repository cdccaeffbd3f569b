# The installed libraries with the embedding API. They need no C++ compiler.
get_filename_component(opdock_tree "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET opdock::embed)
  add_library(opdock::embed SHARED IMPORTED)
  set_target_properties(opdock::embed PROPERTIES
    IMPORTED_LOCATION "${opdock_tree}/lib/libopdock.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${opdock_tree}/include")
  add_library(opdock::train SHARED IMPORTED)
  set_target_properties(opdock::train PROPERTIES
    IMPORTED_LOCATION "${opdock_tree}/lib/libopdock_train.so.1"
    INTERFACE_LINK_LIBRARIES opdock::embed)
endif()

if(NOT EXISTS "${opdock_tree}/lib/libopdock_static.a")
  if(opdock_FIND_REQUIRED_static)
    set(opdock_FOUND FALSE)
    set(opdock_NOT_FOUND_MESSAGE "The part opdock-static is not installed in ${opdock_tree}.")
  endif()
elseif("static" IN_LIST opdock_FIND_COMPONENTS AND NOT TARGET opdock::embed_static)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(opdock_needs REQUIRED QUIET IMPORTED_TARGET protobuf libhwy libxxhash)
  add_library(opdock::embed_static STATIC IMPORTED)
  set_target_properties(opdock::embed_static PROPERTIES
    IMPORTED_LOCATION "${opdock_tree}/lib/libopdock_static.a"
    INTERFACE_INCLUDE_DIRECTORIES "${opdock_tree}/include"
    INTERFACE_LINK_LIBRARIES "PkgConfig::opdock_needs;stdc++;m;dl;pthread")
endif()

unset(opdock_tree)
