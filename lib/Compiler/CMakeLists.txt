meshfuse_library(Compiler Compile.cpp Diagnostics.cpp Parse.cpp
  LINK MeshfuseCodegen MeshfuseTransforms)
meshfuse_use_mlir(MeshfuseCompiler Dialect)
