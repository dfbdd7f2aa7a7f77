# Nothing here mentions Offload: COMPILER_PATH in the environment is enough.
cmake_minimum_required(VERSION 3.21)
project(lengths LANGUAGES HIP)

add_compile_options(-fgpu-rdc)
add_link_options(-fgpu-rdc)

add_library(length STATIC length.hip)
add_executable(lengths main.hip)
target_link_libraries(lengths PRIVATE length)
