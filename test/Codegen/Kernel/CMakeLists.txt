# Apart from the tests, so that only this file pays for MLIR's headers.
meshfuse_library(TestKernel TestKernel.cpp LINK MeshfuseCodegenKernel)
meshfuse_use_mlir(MeshfuseTestKernel Dialect)

meshfuse_unit_test(FrontHalfTest IndicesTest.cpp LoopsTest.cpp ProductsTest.cpp
  LINK MeshfuseTestKernel)
target_include_directories(FrontHalfTest PRIVATE "${PROJECT_SOURCE_DIR}/lib/Codegen/Kernel")
