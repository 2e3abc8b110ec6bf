# A project of its own, built against an installed sumbox:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(sumbox_examples LANGUAGES C)

find_package(sumbox REQUIRED)

add_executable(all_reduce all_reduce.c)
target_link_libraries(all_reduce PRIVATE sumbox::sumbox)
