find_package(GTest CONFIG)
if(NOT TARGET GTest::gmock)
  message(FATAL_ERROR "GoogleTest and GoogleMock were not found. Install them (libgtest-dev and libgmock-dev on "
                      "Debian and Ubuntu), or configure with -DBUILD_TESTING=OFF.")
endif()
include(GoogleTest)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
if(CMAKE_CROSSCOMPILING)  # An emulator is slow, so it runs only the language's tests.
  list(FILTER sources INCLUDE REGEX "/tests/(dsl/|support/|backends/random_kernels_test)[^/]*$")
endif()
file(GLOB pages CONFIGURE_DEPENDS ../README.md ../docs/*.md)
add_custom_command(OUTPUT manual_test.cpp DEPENDS manual/extract.cmake ${pages} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=manual_test.cpp
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/manual/extract.cmake)
add_executable(tilewright_tests ${sources})
tilewright_unite_folders(tilewright_tests)
# These see the preludes' namespace tw, which is an alias in the other tests.
set_property(SOURCE support/fibres.cpp support/host_cuda.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(tilewright_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp)
target_include_directories(tilewright_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tilewright_tests PRIVATE "TILEWRIGHT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
# The time goes to compiling the tests, not to running their own code.
target_compile_options(tilewright_tests PRIVATE -O0)
target_precompile_headers(tilewright_tests PRIVATE <gmock/gmock.h> <tilewright/tilewright.hpp>)
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(tilewright_tests PRIVATE tilewright::tilewright GTest::gmock GTest::gtest_main ZLIB::ZLIB)

set(cache "TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
set(timeout 900)
if(TILEWRIGHT_SANITIZE)
  set(timeout 3600)  # its kernels are not optimised
endif()
gtest_discover_tests(tilewright_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
                     PROPERTIES ENVIRONMENT "${cache}" TIMEOUT ${timeout})

add_subdirectory(precompiled)

add_test(NAME Package.ServesAUsersProject
         COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/package
                 -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)
set_tests_properties(Package.ServesAUsersProject PROPERTIES ENVIRONMENT "${cache}")
