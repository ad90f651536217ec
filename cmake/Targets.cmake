# How the layers, tools and unit tests are declared.

# meshfuse_library(<Layer> <sources>... [LINK <public dependencies>...])
function(meshfuse_library layer)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(Meshfuse${layer} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_include_directories(Meshfuse${layer} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_include_directories(Meshfuse${layer} SYSTEM PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>")
  target_link_libraries(Meshfuse${layer} PUBLIC ${ARG_LINK})
endfunction()
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include")

# meshfuse_unit_test(<name> <sources>... [LINK <dependencies>...])
#
# Builds a GoogleTest program into test/unit/, where the test suite finds it.
function(meshfuse_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O0>)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/unit")
endfunction()
