meshfuse_library(CodegenEmit Analysis.cpp Casts.cpp Lowering.cpp NodeEmitter.cpp Range.cpp
  LINK MeshfuseLayout MeshfuseSupport Threads::Threads)
meshfuse_use_mlir(MeshfuseCodegenEmit Emission)
