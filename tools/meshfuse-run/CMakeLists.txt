add_executable(meshfuse-run meshfuse-run.cpp)
target_link_libraries(meshfuse-run PRIVATE MeshfuseCommandLine)
