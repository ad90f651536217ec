# A host that links to MPI itself. test_mpi.py starts it with mpirun.
find_library(MESHFUSE_MPI_LIBRARY mpi HINTS "${MESHFUSE_OPEN_MPI_INCLUDE_DIR}/../lib")
if(EXISTS "${MESHFUSE_OPEN_MPI_INCLUDE_DIR}/mpi.h" AND MESHFUSE_MPI_LIBRARY)
  add_executable(MpiHost MpiHost.cpp ../Runtime/Builder.cpp)
  target_include_directories(MpiHost SYSTEM PRIVATE "${MESHFUSE_OPEN_MPI_INCLUDE_DIR}")
  target_link_libraries(MpiHost PRIVATE MeshfuseCAPIRuntime GTest::gmock "${MESHFUSE_MPI_LIBRARY}")
  target_compile_options(MpiHost PRIVATE $<$<CONFIG:Release>:-O0>)
  set_target_properties(MpiHost PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endif()
