include(CMakeFindDependencyMacro)
find_dependency(OpenMP COMPONENTS CXX)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tilewright-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tilewright-kernels.cmake")

# Only the copy in the Python package has this.
if("python" IN_LIST tilewright_FIND_COMPONENTS)
  include("${CMAKE_CURRENT_LIST_DIR}/../../../cmake/tilewright-python.cmake")
endif()
