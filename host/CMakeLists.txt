find_package(Boost 1.74 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_library(OPDOCK_ZIP zip REQUIRED)
find_library(OPDOCK_XXHASH xxhash REQUIRED)

set(cold_sources
  compile/compile.cpp
  compile/kernel_choice.cpp
  compile/kernel_instance.cpp
  compile/schedule.cpp
  compile/sharing.cpp
  compile/streams.cpp
  compile/transfers.cpp
  core/file_pages.cpp
  core/machine.cpp
  core/text.cpp
  devices/device_set.cpp
  embed/api.cpp
  embed/predictor.cpp
  files/bytes.cpp
  files/extensions.cpp
  files/file.cpp
  files/file_set.cpp
  files/json.cpp
  files/json_text.cpp
  files/markup.cpp
  files/replacement.cpp
  host.cpp
  model/bundle.cpp
  model/contents.cpp
  model/exporter.cpp
  model/front.cpp
  model/model.cpp
  model/model_files.cpp
  model/model_session.cpp
  model/plugin_needs.cpp
  model/plugin_reader.cpp
  model/session_state.cpp
  model/weight_files.cpp
  net/net.cpp
  net/net_file.cpp
  net/net_json.cpp
  net/net_proto.cpp
  net/net_size.cpp
  net/net_svg.cpp
  net/tensor_attribute.cpp
  passes/differentiate.cpp
  passes/expand.cpp
  passes/fold.cpp
  passes/given_fill.cpp
  passes/value_names.cpp
  passes/graph.cpp
  passes/ignored_attributes.cpp
  passes/infer.cpp
  passes/kernel_lookup.cpp
  passes/nested.cpp
  passes/nested_gradient.cpp
  passes/net_queries.cpp
  passes/passes.cpp
  passes/place.cpp
  passes/recognise.cpp
  passes/rewrite.cpp
  passes/roots.cpp
  passes/scopes.cpp
  passes/shape_arithmetic.cpp
  passes/validate.cpp
  registry/attribute_view.cpp
  registry/call.cpp
  registry/entries.cpp
  registry/library.cpp
  registry/objects.cpp
  registry/plugin.cpp
  registry/reference.cpp
  registry/registry.cpp)
opdock_maybe_join_folders(cold_sources)
# The static library leaves out installed_plugins.cpp and tbb_pool.cpp.
list(APPEND cold_sources embed/installed_plugins.cpp engines.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS "${OPDOCK_COLD_OPTIONS}")

set(hot_sources
  bind/arena.cpp
  bind/blocks.cpp
  bind/sizes.cpp
  core/allocator.cpp
  core/sparse.cpp
  core/system_memory.cpp
  core/value.cpp
  core/workspace.cpp
  devices/device.cpp
  devices/stream.cpp
  files/npy.cpp
  passes/shape_inference.cpp
  run/device_context.cpp
  run/device_executor.cpp
  run/device_step.cpp
  run/engine_use.cpp
  run/executor.cpp
  run/plan.cpp
  run/program.cpp
  run/replay.cpp
  run/scratch.cpp
  run/session.cpp
  run/shape_steps.cpp
  run/step.cpp
  run/step_interfaces.cpp
  run/subplan.cpp
  run/transfer.cpp
  run/undo_log.cpp
  threads/plain_pool.cpp
  threads/thread_pool.cpp)
opdock_maybe_join_folders(hot_sources)

add_library(opdock_host SHARED ${cold_sources} ${hot_sources} threads/tbb_pool.cpp)
set_source_files_properties(embed/api.cpp ${CMAKE_CURRENT_BINARY_DIR}/cold_sources/embed.cpp
  PROPERTIES COMPILE_DEFINITIONS OPDOCK_VERSION="${PROJECT_VERSION}")
opdock_product_target(opdock_host)
set_target_properties(opdock_host PROPERTIES OUTPUT_NAME opdock)
target_include_directories(opdock_host PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(opdock_host PRIVATE BOOST_DLL_USE_STD_FS)
target_precompile_headers(opdock_host PRIVATE ${OPDOCK_STANDARD_HEADERS})
target_link_options(opdock_host PRIVATE LINKER:-Bsymbolic-functions)
target_link_libraries(opdock_host
  PUBLIC opdock::sdk
  PRIVATE opdock_schemas Boost::headers nlohmann_json::nlohmann_json Threads::Threads
    opdock_protozero ${OPDOCK_XXHASH} ${CMAKE_DL_LIBS})

if(OPDOCK_TBB)
  find_package(TBB REQUIRED)
  target_link_libraries(opdock_host PRIVATE TBB::tbb)
  target_compile_definitions(opdock_host PUBLIC OPDOCK_WITH_TBB)
endif()

opdock_install_library(opdock_host core)

# Apart from libopdock, as a program that only predicts exports nothing.
add_library(opdock_writer STATIC model/plugin_writer.cpp model/typed_model.cpp)
opdock_product_target(opdock_writer)
target_compile_options(opdock_writer PRIVATE ${OPDOCK_COLD_OPTIONS})
target_link_libraries(opdock_writer PUBLIC opdock_host)

# Apart from libopdock, as libzip brings OpenSSL's 5 MB and no embedding program reads .npz files.
add_library(opdock_npz STATIC files/npz.cpp)
opdock_product_target(opdock_npz)
target_compile_options(opdock_npz PRIVATE ${OPDOCK_COLD_OPTIONS})
target_link_libraries(opdock_npz PUBLIC opdock_host PRIVATE ${OPDOCK_ZIP})
