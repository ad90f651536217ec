meshfuse_library(Runtime
  Backend.cpp SharedLibrary.cpp
  LINK MeshfuseLayout)
target_include_directories(MeshfuseRuntime PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(MeshfuseRuntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(CUDA)
target_sources(MeshfuseRuntime PRIVATE Messages.cpp ProcessGroup.cpp)
