meshfuse_library(CodegenKernel
  Affine.cpp DeviceClass.cpp ElementEmitter.cpp ElementwiseOps.cpp GeneratorOps.cpp Graph.cpp
  Indices.cpp IndexingOps.cpp LayoutOps.cpp Loops.cpp LowerKernel.cpp Print.cpp Products.cpp
  ReductionOps.cpp Simplify.cpp
  LINK MeshfuseCodegenEmit MeshfuseDialect MeshfuseExecutable)
meshfuse_use_mlir(MeshfuseCodegenKernel Dialect)
