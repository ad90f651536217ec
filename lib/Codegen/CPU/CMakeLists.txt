meshfuse_library(CodegenCPU
  Backend.cpp ControlFlow.cpp Evaluator.cpp KernelEmitter.cpp Lanes.cpp Linker.cpp LoopNest.cpp
  Memory.cpp Processor.cpp Reducer.cpp Streams.cpp Sweeps.cpp Tiling.cpp VectorMath.cpp
  LINK MeshfuseCodegenEmit)
meshfuse_use_mlir(MeshfuseCodegenCPU Emission)
set_source_files_properties(Linker.cpp PROPERTIES
  COMPILE_DEFINITIONS "MESHFUSE_LLVM_TOOLS=\"${LLVM_TOOLS_BINARY_DIR}\"")
