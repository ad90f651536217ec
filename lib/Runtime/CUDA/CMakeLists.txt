# The backend needs only headers to build: its libraries load at run time.
find_path(MESHFUSE_CUDA_INCLUDE_DIR cudaTypedefs.h
  HINTS "${CUDAToolkit_ROOT}" ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES include DOC "The CUDA Toolkit's headers")
find_path(MESHFUSE_NCCL_INCLUDE_DIR nccl.h HINTS "${MESHFUSE_CUDA_INCLUDE_DIR}" DOC "NCCL's header")
find_program(MESHFUSE_PTX_COMPILER clang++-22 DOC "Compiles the runtime's own kernels")

set(missing)
foreach(header cudaTypedefs.h cublasLt.h nvtx3/nvToolsExt.h)
  if(NOT EXISTS "${MESHFUSE_CUDA_INCLUDE_DIR}/${header}")
    set(missing "the CUDA Toolkit")
  endif()
endforeach()
if(NOT MESHFUSE_NCCL_INCLUDE_DIR)
  list(APPEND missing "nccl.h")
endif()
if(NOT MESHFUSE_PTX_COMPILER)
  list(APPEND missing "clang++-22")
endif()

if(missing)
  list(JOIN missing " and " missing)
  message(STATUS "Building without the CUDA backend, for want of ${missing}")
  target_sources(MeshfuseRuntime PRIVATE NoToolkit.cpp)
  set_source_files_properties(NoToolkit.cpp TARGET_DIRECTORY MeshfuseRuntime
    PROPERTIES COMPILE_DEFINITIONS "MESHFUSE_CUDA_MISSING=\"${missing}\"")
  return()
endif()

# sm_75 is the oldest GPU that CUDA 13 supports, and 6.3 the first PTX that knows it.
set(ptx "${CMAKE_CURRENT_BINARY_DIR}/MoveKernels.ptx")
add_custom_command(OUTPUT "${ptx}" "${ptx}.inc"
  COMMAND "${MESHFUSE_PTX_COMPILER}" -x c++ -std=c++20 -O2 -Wall -ffreestanding -fwrapv
          -fno-jump-tables --target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx63
          -S "${CMAKE_CURRENT_SOURCE_DIR}/MoveKernels.cu" -o "${ptx}"
  COMMAND "${CMAKE_COMMAND}" "-DINPUT=${ptx}" "-DOUTPUT=${ptx}.inc"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/EmbedText.cmake"
  DEPENDS MoveKernels.cu MoveArguments.h EmbedText.cmake
  COMMENT "Compiling the runtime's GPU kernels" VERBATIM)
add_custom_target(MeshfuseMoveKernels DEPENDS "${ptx}.inc")
add_dependencies(MeshfuseRuntime MeshfuseMoveKernels)

# For code that includes the backend's headers. The target exists only where the backend does.
add_library(MeshfuseCudaHeaders INTERFACE)
target_include_directories(MeshfuseCudaHeaders INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_include_directories(MeshfuseCudaHeaders SYSTEM INTERFACE
  "${MESHFUSE_CUDA_INCLUDE_DIR}" "${MESHFUSE_NCCL_INCLUDE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")

target_link_libraries(MeshfuseRuntime PRIVATE "$<BUILD_INTERFACE:MeshfuseCudaHeaders>")
target_sources(MeshfuseRuntime PRIVATE
  Code.cpp Communication.cpp Communicators.cpp CudaBackend.cpp Gpu.cpp Issuers.cpp Kernels.cpp
  LaneBuilder.cpp LaneProgram.cpp Libraries.cpp Mover.cpp Placement.cpp Product.cpp Program.cpp
  Routes.cpp Timeline.cpp)
