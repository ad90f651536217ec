meshfuse_unit_test(RuntimeTests
  ArrayTest.cpp Builder.cpp ExecutorTest.cpp KernelTest.cpp TransportTest.cpp
  LINK MeshfuseRuntime)

foreach(factor 2 3)
  add_library(SampleKernels${factor} MODULE SampleKernels.cpp)
  target_compile_definitions(SampleKernels${factor} PRIVATE FACTOR=${factor})
  target_link_options(SampleKernels${factor} PRIVATE LINKER:-z,nodelete)
  add_dependencies(RuntimeTests SampleKernels${factor})
  target_compile_definitions(RuntimeTests PRIVATE
    "SAMPLE_KERNELS_${factor}=\"$<TARGET_FILE:SampleKernels${factor}>\"")
endforeach()

add_subdirectory(CUDA)
