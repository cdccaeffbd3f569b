# Three parts, so that the optimizer needs no gRPC, and a client none of the trainer.
function(opdock_add_pserver_library target kind destination)
  set(sources ${ARGN})
  opdock_maybe_join_folders(sources)
  add_library(${target} ${kind} ${sources})
  opdock_product_target(${target})
  target_compile_options(${target} PRIVATE ${OPDOCK_COLD_OPTIONS} $<$<CONFIG:Release>:-ftree-vectorize>)
  # The C headers include embed.h as their neighbour, which it is once installed.
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/host/embed)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  target_link_libraries(${target} PUBLIC opdock_host PRIVATE ${OPDOCK_XXHASH})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${destination})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS optimizer/*.cpp)
opdock_add_pserver_library(opdock_optimizer SHARED lib ${sources})
opdock_install_library(opdock_optimizer core)
install(FILES optimizer/optimizer.h DESTINATION include/opdock)
install_pkg_config(core opdock-optimizer "Updates weights with the plugins' optimizers" opdock -lopdock_optimizer)

option(OPDOCK_PSERVER "Build the parameter server, if gRPC is installed" ON)
# Its package file would also ask for gRPC's code generators, which are not needed.
find_path(OPDOCK_GRPC_INCLUDE grpc/grpc.h)
find_library(OPDOCK_GRPC_LIBRARY grpc)
find_library(OPDOCK_GPR_LIBRARY gpr)
if(NOT OPDOCK_PSERVER OR NOT OPDOCK_GRPC_INCLUDE OR NOT OPDOCK_GRPC_LIBRARY OR NOT OPDOCK_GPR_LIBRARY)
  message(STATUS "The parameter server is skipped: it needs gRPC, and OPDOCK_PSERVER")
  return()
endif()
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS client/*.cpp protocol/*.cpp server/*.cpp)
opdock_add_pserver_library(opdock_pserver SHARED lib ${sources})
target_sources(opdock_pserver PRIVATE transport/grpc.cpp transport/local_users.cpp)
target_include_directories(opdock_pserver SYSTEM PRIVATE ${OPDOCK_GRPC_INCLUDE})
target_link_libraries(opdock_pserver PUBLIC opdock_optimizer
  PRIVATE opdock_pserver_schema opdock_protozero ${OPDOCK_GRPC_LIBRARY} ${OPDOCK_GPR_LIBRARY} Threads::Threads)
# gRPC's threads outlive every client.
target_link_options(opdock_pserver PRIVATE LINKER:-z,nodelete)
opdock_install_library(opdock_pserver pserver)
install(FILES client/pserver.h DESTINATION include/opdock COMPONENT pserver)
install_pkg_config(pserver opdock-pserver "The client of opdock's parameter server" opdock -lopdock_pserver)

# The opdock command loads this on demand.
file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp training/*.cpp)
opdock_add_pserver_library(opdock_pserver_commands MODULE lib/opdock ${command_sources})
target_link_libraries(opdock_pserver_commands PRIVATE opdock_pserver opdock_train)
set_target_properties(opdock_pserver_commands PROPERTIES PREFIX "" OUTPUT_NAME pserver INSTALL_RPATH "$ORIGIN/..")
install(TARGETS opdock_pserver_commands LIBRARY DESTINATION lib/opdock COMPONENT pserver)
