add_executable(meshfuse-run meshfuse-run.cpp Options.cpp)
target_link_libraries(meshfuse-run PRIVATE MeshfuseRuntime)
