# opdock_add_plugin(NAME SOURCES...) builds NAME.so, which exports the entry point and nothing else.
function(opdock_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE opdock::sdk)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LINK_DEPENDS ${exports})
  # libstdc++'s unique symbols escape hidden visibility, and would keep the plugin mapped for ever.
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
endfunction()
