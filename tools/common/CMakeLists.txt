meshfuse_library(CommandLine CommandLine.cpp Launch.cpp LINK MeshfuseRuntime)
target_include_directories(MeshfuseCommandLine INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
