# FlatBuffers and xxHash are used as headers alone, so a host needs neither to run an executable.
find_program(MESHFUSE_FLATC flatc REQUIRED)
find_path(MESHFUSE_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_path(MESHFUSE_XXHASH_INCLUDE xxhash.h REQUIRED)

set(schema "${CMAKE_CURRENT_BINARY_DIR}/Schema_generated.h")
add_custom_command(OUTPUT "${schema}" DEPENDS Schema.fbs
  COMMAND "${MESHFUSE_FLATC}" --cpp --scoped-enums -o "${CMAKE_CURRENT_BINARY_DIR}"
          "${CMAKE_CURRENT_SOURCE_DIR}/Schema.fbs"
  COMMENT "Generating Schema_generated.h" VERBATIM)

meshfuse_library(Executable
  ClassTable.cpp Decode.cpp Encode.cpp Flatten.cpp Format.cpp Verifier.cpp VerifyAccesses.cpp
  VerifyKernels.cpp VerifyPrograms.cpp "${schema}"
  LINK MeshfuseLayout)
target_include_directories(MeshfuseExecutable SYSTEM PRIVATE
  "${CMAKE_CURRENT_BINARY_DIR}" "${MESHFUSE_FLATBUFFERS_INCLUDE}" "${MESHFUSE_XXHASH_INCLUDE}")
