meshfuse_unit_test(EmbeddingTests
  BuilderTest.cpp CacheTest.cpp CApiTest.cpp HostOpTest.cpp LocaleTest.cpp MemoryTest.cpp
  TrainingTest.cpp TransitTest.cpp
  ../Runtime/Builder.cpp
  LINK MeshfuseCAPICompiler
  ENV "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/test/emulator")
if(TARGET MeshfuseCudaHeaders)
  add_dependencies(EmbeddingTests MeshfuseEmulator)
  target_compile_definitions(EmbeddingTests PRIVATE MESHFUSE_HAS_EMULATOR)
endif()

# A program of its own, since it replaces malloc.
meshfuse_unit_test(AllocationTests AllocationTest.cpp ../Runtime/Builder.cpp
  LINK MeshfuseCAPICompiler)
