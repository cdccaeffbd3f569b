# find_package(opdock) gives the target opdock::sdk and the function opdock_add_plugin.
include(${CMAKE_CURRENT_LIST_DIR}/OpdockTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/OpdockPlugin.cmake)
