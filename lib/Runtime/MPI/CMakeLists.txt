# Open MPI loads at run time, so only its header is needed.
find_path(MESHFUSE_OPEN_MPI_INCLUDE_DIR mpi-ext.h
  HINTS ENV MPI_HOME PATHS "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi"
  PATH_SUFFIXES include openmpi "openmpi-${CMAKE_SYSTEM_PROCESSOR}" DOC "Open MPI's headers")

target_sources(MeshfuseRuntime PRIVATE Channel.cpp MpiGroup.cpp)
if(EXISTS "${MESHFUSE_OPEN_MPI_INCLUDE_DIR}/mpi.h")
  target_sources(MeshfuseRuntime PRIVATE OpenMpi.cpp)
  set_source_files_properties(OpenMpi.cpp TARGET_DIRECTORY MeshfuseRuntime
    PROPERTIES COMPILE_OPTIONS "-isystem${MESHFUSE_OPEN_MPI_INCLUDE_DIR}")
else()
  message(STATUS "Building without MPI, for want of Open MPI's mpi.h")
  target_sources(MeshfuseRuntime PRIVATE NoMpi.cpp)
endif()
