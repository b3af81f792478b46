# The toolchain of `./test.sh arm`, which puts Debian's libraries for Arm into the build folder.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(libraries ${CMAKE_BINARY_DIR}/libraries)
set(CMAKE_PREFIX_PATH ${libraries}/usr)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${libraries}/lib/aarch64-linux-gnu -Wl,-rpath,${libraries}/lib/aarch64-linux-gnu")
