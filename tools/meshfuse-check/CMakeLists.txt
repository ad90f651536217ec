add_executable(meshfuse-check meshfuse-check.cpp)
target_link_libraries(meshfuse-check PRIVATE MeshfuseCheckPrepare MeshfuseCommandLine)
meshfuse_use_mlir(meshfuse-check Dialect)
