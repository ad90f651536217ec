set(sources BuilderOps.cpp Cache.cpp CacheStores.cpp Compile.cpp Diagnostics.cpp Draft.cpp
  Parse.cpp ProgramBuilder.cpp)
set(layers MeshfuseCodegen MeshfuseTransforms)

meshfuse_layers_below(below ${layers})
list(TRANSFORM below REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
list(TRANSFORM sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" OUTPUT_VARIABLE own)
set(script "${PROJECT_SOURCE_DIR}/cmake/WriteBuildDigest.cmake")
add_custom_command(OUTPUT BuildDigest.cpp DEPENDS ${below} ${own} "${script}"
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${files};${own}" -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=BuildDigest.cpp -P "${script}"
  COMMENT "Working out the compiler's identity" VERBATIM)

meshfuse_library(Compiler ${sources} "${CMAKE_CURRENT_BINARY_DIR}/BuildDigest.cpp" LINK ${layers})
meshfuse_use_mlir(MeshfuseCompiler Dialect)
