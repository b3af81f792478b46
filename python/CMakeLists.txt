# The compiled part of the wheel. Everything is installed into the package's own folder.
include(cmake/tilewright-python.cmake)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
tilewright_add_module(_native STABLE_ABI ${sources})
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
if(NOT CMAKE_CROSSCOMPILING)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(targets avx512 avx2 sse4 baseline)
  endif()
  tilewright_add_kernels(graph_kernels SOURCES samples.cpp CPU_TARGETS ${targets})
  target_link_libraries(_native PRIVATE graph_kernels)
endif()
# A wheel cannot hold the links of a versioned library.
set_property(TARGET tilewright PROPERTY VERSION)

install(TARGETS _native DESTINATION .)
install(DIRECTORY cmake exchange include DESTINATION .)
