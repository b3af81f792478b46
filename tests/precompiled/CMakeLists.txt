# Programs with kernels that were compiled ahead of time. They have a process to themselves, since that holds for
# the whole of one.
find_library(TILEWRIGHT_TESTS_NVRTC nvrtc HINTS "$ENV{CUDA_HOME}/lib64" /usr/local/cuda/lib64)
if(TILEWRIGHT_TESTS_NVRTC)
  set(architectures 80 90)
endif()
tilewright_add_kernels(own_kernels SOURCES samples.cpp CUDA_ARCHITECTURES ${architectures})
# As a user's build might have it. That must not reach the kernels.
target_compile_options(own_kernels PRIVATE -ffast-math)
if(TILEWRIGHT_TESTS_NVRTC)
  set(architectures 90)
endif()
tilewright_add_kernels(bundled_kernels OPERATORS spmm_atomic CPU_TARGETS baseline CUDA_ARCHITECTURES ${architectures})

add_executable(tilewright_precompiled_tests precompiled.cpp)
target_link_libraries(tilewright_precompiled_tests PRIVATE own_kernels bundled_kernels GTest::gmock GTest::gtest_main)

# A stand-in for the NVIDIA driver, which fails on request.
add_library(fake_driver SHARED fake_driver.cpp)
target_include_directories(fake_driver PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/fake")
add_executable(tilewright_driver_tests driver.cpp)
target_link_libraries(tilewright_driver_tests PRIVATE own_kernels fake_driver GTest::gmock GTest::gtest_main)

set(bare "PATH=/nonexistent" "TILEWRIGHT_NVRTC=/nonexistent" "TILEWRIGHT_JIT=0"
         "TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/no-cache")
foreach(program tilewright_precompiled_tests tilewright_driver_tests)
  target_compile_options(${program} PRIVATE -O0)
  target_compile_definitions(${program} PRIVATE "HAS_CUBINS=$<BOOL:${TILEWRIGHT_TESTS_NVRTC}>")
endforeach()
add_test(NAME Precompiled.OnTheBestTarget COMMAND tilewright_precompiled_tests)
set_tests_properties(Precompiled.OnTheBestTarget PROPERTIES ENVIRONMENT "${bare}")
add_test(NAME Precompiled.OnTheBaseline COMMAND tilewright_precompiled_tests)
set_tests_properties(Precompiled.OnTheBaseline PROPERTIES ENVIRONMENT "${bare};TILEWRIGHT_CPU_TARGET=baseline")
target_compile_definitions(tilewright_driver_tests PRIVATE "NVRTC_FILE=\"${TILEWRIGHT_TESTS_NVRTC}\"")
add_test(NAME FakeDriver COMMAND tilewright_driver_tests)
set_tests_properties(FakeDriver PROPERTIES ENVIRONMENT "${bare}" SKIP_REGULAR_EXPRESSION "there are no cubins")
