add_executable(meshfuse-opt meshfuse-opt.cpp)
target_link_libraries(meshfuse-opt PRIVATE MeshfuseTransforms)
meshfuse_use_mlir(meshfuse-opt Dialect)
