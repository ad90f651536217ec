cmake_minimum_required(VERSION 3.25)
project(embedding LANGUAGES CXX)

find_package(meshfuse 0.1 REQUIRED COMPONENTS compiler)

foreach(example build_and_run share_weights own_op)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE meshfuse::compiler)
endforeach()
