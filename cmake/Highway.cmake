# Sets TILEWRIGHT_HIGHWAY_INCLUDE_DIR to a folder that holds hwy/highway.h: the one given, else the system's if
# it is new enough, else a copy from conda-forge. Only the headers are used.
set(highway_minimum 1.4)
set(TILEWRIGHT_HIGHWAY_INCLUDE_DIR "" CACHE PATH "A folder that holds hwy/highway.h, version ${highway_minimum} or later")
if(PROJECT_IS_TOP_LEVEL)
  set(default_deps ${PROJECT_SOURCE_DIR}/.deps)
else()
  set(default_deps ${PROJECT_BINARY_DIR}/deps)
endif()
set(TILEWRIGHT_DEPS_DIR ${default_deps} CACHE PATH "Where fetched dependencies go")

# Sets `result` to whether `folder` holds a Highway that will do.
function(highway_is_usable result folder)
  set(${result} FALSE PARENT_SCOPE)
  if(NOT EXISTS "${folder}/hwy/highway.h" OR NOT EXISTS "${folder}/hwy/base.h")
    return()
  endif()
  file(STRINGS "${folder}/hwy/base.h" lines REGEX "^#define HWY_(MAJOR|MINOR) ")
  if(lines MATCHES "MAJOR ([0-9]+).*MINOR ([0-9]+)")
    if("${CMAKE_MATCH_1}.${CMAKE_MATCH_2}" VERSION_GREATER_EQUAL highway_minimum)
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endif()
endfunction()

function(fetch_highway prefix)
  find_program(TILEWRIGHT_CONDA NAMES micromamba mamba conda DOC "Fetches Highway from conda-forge")
  if(NOT TILEWRIGHT_CONDA)
    return()
  endif()
  message(STATUS "Installing Highway from conda-forge into ${prefix}, with ${TILEWRIGHT_CONDA}")
  file(REMOVE_RECURSE "${prefix}")
  # Its dependencies would bring a second libstdc++ and libgomp.
  execute_process(COMMAND "${TILEWRIGHT_CONDA}" create --yes --quiet --prefix "${prefix}" --override-channels
                          --channel conda-forge --no-deps "libhwy>=${highway_minimum}"
                  RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(NOT status EQUAL 0)
    message(WARNING "${TILEWRIGHT_CONDA} could not install Highway:\n${log}")
  endif()
endfunction()

function(find_highway)
  if(TILEWRIGHT_HIGHWAY_INCLUDE_DIR)
    set(folder "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}")
  else()
    find_path(folder hwy/highway.h NO_CACHE)
    highway_is_usable(usable "${folder}")
    if(NOT usable)
      set(folder "${TILEWRIGHT_DEPS_DIR}/highway/include")
      highway_is_usable(usable "${folder}")
    endif()
    if(NOT usable)
      fetch_highway("${TILEWRIGHT_DEPS_DIR}/highway")
    endif()
  endif()

  highway_is_usable(usable "${folder}")
  if(NOT usable)
    message(FATAL_ERROR
            "Highway ${highway_minimum} or later was not found (last looked in ${folder}). Do one of these:\n"
            "  - Install micromamba, mamba or conda and run again, which fetches it from conda-forge.\n"
            "  - Install your system's package (libhwy-dev, highway-devel), if that is new enough.\n"
            "  - Unpack a release of google/highway, and pass -DTILEWRIGHT_HIGHWAY_INCLUDE_DIR=THAT_FOLDER.")
  endif()
  message(STATUS "Using Highway from ${folder}")
  set(TILEWRIGHT_HIGHWAY_INCLUDE_DIR "${folder}" PARENT_SCOPE)
endfunction()

find_highway()
file(WRITE "${PROJECT_BINARY_DIR}/highway-include-dir" "${TILEWRIGHT_HIGHWAY_INCLUDE_DIR}")  # for .ci/lint
