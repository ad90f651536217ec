add_executable(meshfuse-compile meshfuse-compile.cpp)
target_link_libraries(meshfuse-compile PRIVATE MeshfuseCompiler)
