meshfuse_library(CAPIRuntime Arrays.cpp Executables.cpp Executors.cpp Handles.cpp
  LINK MeshfuseRuntime)
if(MESHFUSE_BUILD_COMPILER)
  meshfuse_library(CAPICompiler Compiler.cpp LINK MeshfuseCAPIRuntime MeshfuseCompiler)
endif()
