cmake_minimum_required(VERSION 3.21)
project(tilewright VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A tile language in C++20, for CUDA GPUs and CPUs")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
if(PROJECT_IS_TOP_LEVEL)  # the name is shared with any project that includes this one
  option(BUILD_TESTING "Build the tests" ON)
endif()
option(TILEWRIGHT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_BUILD_BENCHMARK "Build what the benchmark loads" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_BUILD_PYTHON "Build the Python module, as pip does" OFF)
option(TILEWRIGHT_UNITY_BUILD "Compile each folder as one translation unit" ON)
option(TILEWRIGHT_SANITIZE "Build with AddressSanitizer and UBSan, also the CPU kernels that are generated" OFF)

set(CMAKE_EXPORT_COMPILE_COMMANDS ${PROJECT_IS_TOP_LEVEL})
set(CMAKE_CXX_EXTENSIONS OFF)
# g++ 12 warns falsely of overlap in `"text" + std::string`.
add_compile_options(-Wall -Wextra $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
include(GNUInstallDirs)

# CUDA is found at run time.
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
include(cmake/Highway.cmake)
include(cmake/Unity.cmake)

add_library(tilewright)
add_library(tilewright::tilewright ALIAS tilewright)
set_target_properties(tilewright PROPERTIES POSITION_INDEPENDENT_CODE ON VERSION ${PROJECT_VERSION})
target_compile_features(tilewright PUBLIC cxx_std_20)
# Position-independent code would otherwise not inline its own functions.
target_compile_options(tilewright PRIVATE -fno-semantic-interposition)
target_include_directories(tilewright PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright PRIVATE OpenMP::OpenMP_CXX Threads::Threads -l:libz.so.1 ${CMAKE_DL_LIBS})
# ccache would not cache what uses a precompiled header.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(tilewright PRIVATE <algorithm> <cmath> <filesystem> <functional> <map> <memory> <mutex>
                            <optional> <set> <span> <string> <unordered_map> <variant> <vector>)
  # With it, the false warning above also comes under this name.
  target_compile_options(tilewright PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>)
endif()

if(TILEWRIGHT_SANITIZE)
  target_compile_options(tilewright PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  target_link_options(tilewright PUBLIC -fsanitize=address,undefined)
  target_compile_definitions(tilewright PUBLIC TILEWRIGHT_SANITIZE)
endif()

foreach(layer dsl backends kernels)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  target_sources(tilewright PRIVATE ${sources})
  target_include_directories(tilewright PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
  install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
endforeach()
tilewright_unite_folders(tilewright)

set_property(SOURCE backends/runtime/version.cpp PROPERTY COMPILE_DEFINITIONS "TILEWRIGHT_VERSION=\"${PROJECT_VERSION}\"")
# Link-time optimisation would apply the aliases to their own wrappers.
target_compile_options(tilewright PRIVATE "SHELL:-include ${PROJECT_SOURCE_DIR}/backends/runtime/fork_safe_statics.hpp")
set_source_files_properties(backends/runtime/fork.cpp PROPERTIES COMPILE_OPTIONS "-DTILEWRIGHT_DEFINES_GUARDS;-fno-lto"
                            SKIP_PRECOMPILE_HEADERS ON)

include(cmake/Embed.cmake)
include(cmake/Install.cmake)
include(cmake/tilewright-kernels.cmake)

if(TILEWRIGHT_BUILD_EXAMPLES OR (BUILD_TESTING AND PROJECT_IS_TOP_LEVEL))
  add_subdirectory(examples)
endif()
if(TILEWRIGHT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_BUILD_BENCHMARK)
  add_subdirectory(bench)
endif()
if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
