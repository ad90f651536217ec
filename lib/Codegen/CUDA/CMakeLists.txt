meshfuse_library(CodegenCUDA
  Arithmetic.cpp Attention.cpp AttentionFma.cpp AttentionTensorCores.cpp Backend.cpp Choose.cpp
  Elementwise.cpp Evaluator.cpp Index.cpp Packets.cpp Ptx.cpp Regroup.cpp RowPlan.cpp Rows.cpp
  Scatter.cpp Team.cpp Thread.cpp Traffic.cpp Transpose.cpp
  LINK MeshfuseCodegenEmit)
meshfuse_use_mlir(MeshfuseCodegenCUDA Emission)
