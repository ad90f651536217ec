meshfuse_library(Dialect
  AttentionOps.cpp
  Attributes.cpp
  Dialect.cpp
  ElementwiseOps.cpp
  GeneratorOps.cpp
  IndexingOps.cpp
  LayoutOps.cpp
  Nesting.cpp
  OpSupport.cpp
  ProductOps.cpp
  Program.cpp
  ProgramOps.cpp
  ReductionOps.cpp
  ReshardOps.cpp
  ShardingRule.cpp
  Source.cpp
  TensorBuilder.cpp
  Training.cpp
  Types.cpp
  LINK MeshfuseLayout)
meshfuse_use_mlir(MeshfuseDialect Dialect)
