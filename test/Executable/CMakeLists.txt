meshfuse_unit_test(ExecutableTests
  FlattenTest.cpp FormatTest.cpp ReportTest.cpp Sample.cpp VerifierTest.cpp
  LINK MeshfuseExecutable)
target_include_directories(ExecutableTests SYSTEM PRIVATE "${MESHFUSE_XXHASH_INCLUDE}")
