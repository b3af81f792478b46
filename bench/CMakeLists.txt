# What `python -m bench` loads and runs. It looks for both in this folder of the build tree.
file(GLOB user_kernels CONFIGURE_DEPENDS user_kernels/*.cpp)
add_library(tilewright_bench MODULE bridge.cpp bridge_operators.cpp csr_loop.cpp messages.cpp ${user_kernels})
# They run only to be traced.
set_source_files_properties(messages.cpp ${user_kernels} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(csr_loop.cpp PROPERTIES COMPILE_OPTIONS -march=native)
target_link_libraries(tilewright_bench PRIVATE tilewright::tilewright OpenMP::OpenMP_CXX)
target_include_directories(tilewright_bench PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(tilewright_bench PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(tilewright_overheads overheads.cpp)
target_link_libraries(tilewright_overheads PRIVATE tilewright::tilewright ${CMAKE_DL_LIBS})
set_target_properties(tilewright_overheads PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
