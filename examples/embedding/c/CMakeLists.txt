cmake_minimum_required(VERSION 3.25)
project(embedding_in_c LANGUAGES C)

find_package(meshfuse 0.1 REQUIRED)

add_executable(run run.c)
target_link_libraries(run PRIVATE meshfuse::runtime)

if(TARGET meshfuse::compiler)
  add_executable(compile compile.c)
  target_link_libraries(compile PRIVATE meshfuse::compiler)
endif()
