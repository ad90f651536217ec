if(NOT TARGET MeshfuseCudaHeaders)
  return()
endif()

meshfuse_unit_test(CudaPlanningTests PlanningTest.cpp LINK MeshfuseRuntime MeshfuseCudaHeaders)

# This one needs GPUs, so backend.test starts it, on emulated ones.
meshfuse_unit_test(CudaBackendTests ExchangeTest.cpp ProductTest.cpp Programs.cpp RunTest.cpp
  LINK MeshfuseRuntime MeshfuseCudaHeaders)
set_target_properties(CudaBackendTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
