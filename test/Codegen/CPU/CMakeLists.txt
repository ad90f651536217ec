meshfuse_unit_test(CpuCodegenTests BackendTest.cpp Harness.cpp LoopsTest.cpp NumbersTest.cpp
  RandomKernelsTest.cpp ReductionsTest.cpp LINK MeshfuseCodegenCPU ${CMAKE_DL_LIBS})
