# What comes from the system's packages. CUDA is not among them: it is found at run time.
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

find_package(ZLIB)
if(NOT ZLIB_FOUND)
  message(FATAL_ERROR "zlib was not found. Install it: zlib1g-dev on Debian and Ubuntu, zlib-devel on Fedora.")
endif()
