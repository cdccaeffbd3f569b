# Settings that all targets share.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(OPDOCK_CCACHE ccache)
if(OPDOCK_CCACHE)
  # ccache needs the sloppiness for precompiled headers. Without its depend mode, it would keep
  # one after a change to its comments alone, which GCC then takes for another file.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${OPDOCK_CCACHE})
endif()

# The build tree is laid out like the installed one, so programs find their parts in one way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

add_compile_options(-fno-semantic-interposition)
if(OPDOCK_SANITIZE)
  add_compile_options(-fsanitize=${OPDOCK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OPDOCK_SANITIZE})
endif()

# Designated initialisers leave fields out on purpose.
set(OPDOCK_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
  -Wno-missing-field-initializers)

function(opdock_product_target target)
  target_compile_options(${target} PRIVATE ${OPDOCK_WARNINGS} $<$<BOOL:${OPDOCK_WERROR}>:-Werror>)
endfunction()

# For code that is not on a hot path: it compiles in about half the time.
set(OPDOCK_COLD_OPTIONS $<$<CONFIG:Release>:-O1>)
# For such code in what every embedding program ships.
set(OPDOCK_SMALL_OPTIONS $<$<CONFIG:Release>:-Os>
  # At -Os, GCC 12 takes an optional that has been tested for one that may be empty.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It takes a reference from a temporary view, such as a JsonPath, for one into the view itself.
  list(APPEND OPDOCK_WARNINGS $<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    # -O2 implies these, and a header that was precompiled with them is refused without them.
    list(APPEND OPDOCK_COLD_OPTIONS -munroll-only-small-loops -mvzeroupper)
  endif()
endif()

# Sanitized builds are not optimised, which more than halves their time, but for code that is hot.
set(OPDOCK_HOT_OPTIONS $<$<CONFIG:Sanitize>:-O1>)

# Worth precompiling: parsing these takes longer than compiling most of the project's files.
set(OPDOCK_STANDARD_HEADERS <algorithm> <atomic> <charconv> <chrono> <cmath> <deque> <functional>
  <list> <map> <memory> <mutex> <optional> <set> <span> <string> <unordered_map> <unordered_set>
  <variant> <vector>)

# The vector loops keep vectors in arrays, which rules out targets of unknown width. SSSE3 would add
# little to SSE4 and the scalar code.
# Sanitizers see the same source in fewer widths.
if(OPDOCK_SANITIZE STREQUAL "thread")
  set(unsanitized "HWY_SSE4|HWY_AVX3|")
elseif(OPDOCK_SANITIZE)
  set(unsanitized "HWY_SSE4|")
endif()
set(OPDOCK_VECTOR_TARGETS
  "HWY_DISABLED_TARGETS=(${unsanitized}HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Replaces the files in the list VARIABLE by one for each folder and extension, which includes them.
# What they share is then parsed and instantiated once. Their private names must differ.
function(opdock_join_folders variable)
  set(units)
  foreach(source IN LISTS ${variable})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    cmake_path(GET source EXTENSION LAST_ONLY extension)
    list(APPEND units ${folder}${extension})
    # A relative path lets two checkouts share ccache's results.
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${variable})
    string(APPEND text_of_${folder}${extension} "#include \"${source}\"  // NOLINT\n")
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    file(CONFIGURE OUTPUT ${variable}/${unit} CONTENT "${text_of_${unit}}" @ONLY)
  endforeach()
  list(TRANSFORM units PREPEND ${CMAKE_CURRENT_BINARY_DIR}/${variable}/)
  set(${variable} ${units} PARENT_SCOPE)
endfunction()

macro(opdock_maybe_join_folders variable)
  if(OPDOCK_BY_FOLDER)
    opdock_join_folders(${variable})
  endif()
endmacro()
