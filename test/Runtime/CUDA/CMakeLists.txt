if(NOT TARGET MeshfuseCudaHeaders)
  return()
endif()

meshfuse_unit_test(CudaPlanningTests PlanningTest.cpp LINK MeshfuseRuntime MeshfuseCudaHeaders)

# This one needs GPUs, and gets emulated ones. backend.test repeats it in other orders of streams.
meshfuse_unit_test(CudaBackendTests ExchangeTest.cpp ProductTest.cpp Programs.cpp RunTest.cpp
  LINK MeshfuseRuntime MeshfuseCudaHeaders
  ENV "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/test/emulator" MESHFUSE_EMULATOR_SEED=1)
set_target_properties(CudaBackendTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
