add_executable(meshfuse-replay meshfuse-replay.cpp)
target_link_libraries(meshfuse-replay PRIVATE MeshfuseCheck MeshfuseCommandLine)
