find_package(nlohmann_json 3.11 REQUIRED)

meshfuse_library(Runtime
  ArgumentChecks.cpp Arguments.cpp Array.cpp ArrayPool.cpp Backend.cpp Binder.cpp Blocks.cpp
  Dataflow.cpp Executor.cpp Gather.cpp Hash.cpp LoadChecks.cpp MemoryLedger.cpp
  Host.cpp HostTensor.cpp Messages.cpp Npy.cpp Platform.cpp ProcessGroup.cpp ProgramRunner.cpp
  RandomTensor.cpp Reduce.cpp Safetensors.cpp SharedLibrary.cpp StoredJson.cpp StoredTensor.cpp
  Profile.cpp ProfiledRun.cpp Tasks.cpp Trace.cpp
  Checkpoint/Folder.cpp Checkpoint/Index.cpp Checkpoint/Load.cpp Checkpoint/Save.cpp
  Checkpoint/TensorPart.cpp
  CPU/Counter.cpp CPU/CpuBackend.cpp CPU/CpuProgram.cpp CPU/Features.cpp CPU/Kernels.cpp
  CPU/OneDnn.cpp CPU/Pulls.cpp CPU/SharedMemoryPlan.cpp CPU/SharedMemoryTransport.cpp
  CPU/HostMove.cpp CPU/MessageQueue.cpp CPU/MessageTransport.cpp CPU/Threads.cpp CPU/Tiles.cpp
  CPU/Board.cpp CPU/StepTimes.cpp CPU/Turns.cpp
  LINK MeshfuseExecutable)
target_include_directories(MeshfuseRuntime PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(MeshfuseRuntime SYSTEM PRIVATE "${MESHFUSE_XXHASH_INCLUDE}")
target_link_libraries(MeshfuseRuntime PRIVATE
  Threads::Threads ${CMAKE_DL_LIBS} "$<BUILD_INTERFACE:nlohmann_json::nlohmann_json>")
# Honours "omp simd", and needs no OpenMP library.
set_source_files_properties(Reduce.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
# Headers are read once, and the JSON library's templates take twice as long to optimise fully.
set_source_files_properties(Checkpoint/Index.cpp Safetensors.cpp StoredJson.cpp Trace.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

add_subdirectory(CUDA)
add_subdirectory(MPI)
