# A user's project, built against the installed package by check.cmake.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES CXX)
find_package(tilewright REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE tilewright::tilewright)
