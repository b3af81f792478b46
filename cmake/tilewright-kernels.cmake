# tilewright_add_kernels(NAME [SOURCES file...] [OPERATORS name...] [DTYPES type...] [INDEX_DTYPES type...]
#                        [CPU_TARGETS target...] [CUDA_ARCHITECTURES number...] [LIBRARIES target...])
#
# Adds the static library NAME, of kernels that are compiled ahead of time. It builds a program from the samples,
# runs that to write the kernels' sources, and compiles those.
function(tilewright_add_kernels name)
  set(lists SOURCES OPERATORS DTYPES INDEX_DTYPES CPU_TARGETS CUDA_ARCHITECTURES LIBRARIES)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "${lists}")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tilewright_add_kernels: '${arg_UNPARSED_ARGUMENTS}' follows none of ${lists}")
  elseif(NOT arg_SOURCES AND NOT arg_OPERATORS)
    message(FATAL_ERROR "tilewright_add_kernels: ${name} needs SOURCES or OPERATORS")
  endif()
  if(NOT arg_DTYPES)
    set(arg_DTYPES f32)
  endif()
  if(NOT arg_INDEX_DTYPES)
    set(arg_INDEX_DTYPES i64)
  endif()
  if(NOT arg_CPU_TARGETS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(arg_CPU_TARGETS avx512 avx2 baseline)
  elseif(NOT arg_CPU_TARGETS AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(arg_CPU_TARGETS neon baseline)
  elseif(NOT arg_CPU_TARGETS)
    set(arg_CPU_TARGETS baseline)
  endif()
  # These become parts of source code and of file names.
  foreach(list OPERATORS DTYPES INDEX_DTYPES CPU_TARGETS CUDA_ARCHITECTURES)
    set(pattern "^[a-z][a-z0-9_]*$")
    if(list STREQUAL "CUDA_ARCHITECTURES")
      set(pattern "^[0-9][0-9][0-9]?$")
    endif()
    foreach(word IN LISTS arg_${list})
      if(NOT word MATCHES "${pattern}")
        message(FATAL_ERROR "tilewright_add_kernels: '${word}' is not valid in ${list}")
      endif()
    endforeach()
    list(REMOVE_DUPLICATES arg_${list})
  endforeach()
  list(REMOVE_ITEM arg_CPU_TARGETS none)
  if(NOT arg_CPU_TARGETS AND NOT arg_CUDA_ARCHITECTURES)
    message(FATAL_ERROR "tilewright_add_kernels: with CPU_TARGETS none, ${name} needs CUDA_ARCHITECTURES")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.kernels")
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  set(calls "")
  foreach(operator IN LISTS arg_OPERATORS)
    foreach(type IN LISTS arg_DTYPES)
      foreach(index_type IN LISTS arg_INDEX_DTYPES)
        string(APPEND calls "  tilewright::detail::add_samples(\"${operator}\", \"${type}\", \"${index_type}\");\n")
      endforeach()
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT "${folder}/main.cpp" @ONLY CONTENT [[
#include <tilewright/detail/samples.hpp>
#include <tilewright/precompile.hpp>

int main(int argc, char** argv) {
@calls@  return tilewright::detail::precompile_main(argc, argv);
}
]])
  add_executable(${name}_generator "${folder}/main.cpp" ${arg_SOURCES})
  target_link_libraries(${name}_generator PRIVATE tilewright::tilewright ${arg_LIBRARIES})

  # Each shard reads the headers anew, which only pays for the many kernels of operators.
  set(shards 1)
  if(arg_OPERATORS)
    cmake_host_system_information(RESULT shards QUERY NUMBER_OF_LOGICAL_CORES)
    if(shards GREATER 8)
      set(shards 8)
    endif()
  endif()
  set(sources "${folder}/table.cpp")
  math(EXPR last "${shards} - 1")
  foreach(target IN LISTS arg_CPU_TARGETS)
    foreach(shard RANGE ${last})
      list(APPEND sources "${folder}/${target}_${shard}.cpp")
      set_source_files_properties("${folder}/${target}_${shard}.cpp" PROPERTIES
                                  COMPILE_OPTIONS "@${folder}/${target}.flags" SKIP_UNITY_BUILD_INCLUSION ON)
    endforeach()
  endforeach()
  add_custom_command(
    OUTPUT ${sources}
    COMMAND "${CMAKE_COMMAND}" -E env "TILEWRIGHT_CACHE_DIR=${folder}/cache" "$<TARGET_FILE:${name}_generator>"
            "${folder}" ${identifier} ${shards} ${arg_CPU_TARGETS} ${arg_CUDA_ARCHITECTURES}
    DEPENDS ${name}_generator
    COMMENT "Generating the kernels of ${name}"
    VERBATIM)

  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${name} PRIVATE "${folder}/include")
  target_link_libraries(${name} PUBLIC tilewright::tilewright)
  # No program names a kernel's code, so the linker is told to keep it.
  target_link_options(${name} INTERFACE "LINKER:--undefined=tilewright_add_${identifier}")
endfunction()
