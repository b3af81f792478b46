# tilewright_add_module(NAME SOURCES...) builds a Python module whose functions take torch tensors and NumPy arrays.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The exchange is compiled into each module, so that the module may use any version of nanobind.
function(tilewright_add_module name)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  file(GLOB exchange CONFIGURE_DEPENDS "${root}/exchange/*.cpp")
  nanobind_add_module(${name} NB_SUPPRESS_WARNINGS NOMINSIZE ${ARGN} ${exchange})
  target_include_directories(${name} PRIVATE "${root}/include")
  target_link_libraries(${name} PRIVATE tilewright::tilewright)
endfunction()
