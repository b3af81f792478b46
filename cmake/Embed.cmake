# Builds the headers that generated code includes into the library: see backends/runtime/embedded.hpp.
function(embed_headers output)
  file(GLOB own CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
       "${PROJECT_SOURCE_DIR}/backends/*/prelude/*.hpp" "${PROJECT_SOURCE_DIR}/backends/codegen/*_prelude.hpp")
  file(GLOB highway RELATIVE "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}"
       "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}/hwy/*.h" "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}/hwy/ops/*.h"
       "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}/hwy/contrib/math/math-inl.h")
  list(FILTER highway EXCLUDE REGEX "/(arm_sve|loongarch|ppc|rvv|wasm)")  # no target uses these

  set(count 0)
  foreach(name IN LISTS own highway)
    set(path "${PROJECT_SOURCE_DIR}/${name}")
    if(name IN_LIST highway)
      set(path "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}/${name}")
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
    file(SHA256 "${path}" hash)
    file(SIZE "${path}" size)
    string(REGEX REPLACE "([\"\\])" "\\\\\\1" quoted "${path}")
    string(APPEND hashes "${name} ${hash}\n")
    string(APPEND blobs "TILEWRIGHT_EMBED(tilewright_file_${count}, R\"path(${quoted})path\");\n")
    string(APPEND entries "    {\"${name}\", {tilewright_file_${count}, ${size}}},\n")
    math(EXPR count "${count} + 1")
  endforeach()
  # The digest is in the generated file, so a changed header also rebuilds it.
  string(SHA256 digest "${hashes}")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embedded.cpp.in" "${output}" @ONLY)
endfunction()

embed_headers("${PROJECT_BINARY_DIR}/embedded.cpp")
target_sources(tilewright PRIVATE "${PROJECT_BINARY_DIR}/embedded.cpp")
