# Stand-ins for the CUDA driver, cuBLASLt and NCCL; see docs/emulation.md.
if(NOT TARGET MeshfuseCudaHeaders)
  return()
endif()

# Registers are read as several types, and a kernel's sums and products must round one by one.
set(options -O2 -fno-strict-aliasing -ffp-contract=off -fno-math-errno)
include(CheckCXXSourceRuns)
check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("x86-64-v3"); }]]
  MESHFUSE_HOST_HAS_AVX2)
if(MESHFUSE_HOST_HAS_AVX2)
  list(APPEND options -march=x86-64-v3)
endif()

# emulated_library(<target> <name> <version> <sources>...) builds lib<name>.so.<version>.
function(emulated_library target name version)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE .)
  target_include_directories(${target} SYSTEM PUBLIC
    "${MESHFUSE_CUDA_INCLUDE_DIR}" "${MESHFUSE_NCCL_INCLUDE_DIR}")
  target_link_libraries(${target} PRIVATE MeshfuseSupport Threads::Threads)
  target_compile_options(${target} PRIVATE ${options} -fno-semantic-interposition)
  # Like the real ones, the libraries keep their state until the process ends.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${version}
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/emulator"
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
endfunction()

file(STRINGS "${MESHFUSE_CUDA_INCLUDE_DIR}/cublas_api.h" cublas_major
  REGEX "define CUBLAS_VER_MAJOR")
string(REGEX MATCH "[0-9]+" cublas_major "${cublas_major}")

emulated_library(MeshfuseEmulatedDriver cuda 1
  Driver/DeviceMemory.cpp Driver/Devices.cpp Driver/Graphs.cpp Driver/Machine.cpp Driver/Memory.cpp
  Driver/Modules.cpp Driver/Scheduler.cpp Driver/Settings.cpp Driver/Streams.cpp
  PTX/Atomic.cpp PTX/Conversion.cpp PTX/Decoder.cpp PTX/Float.cpp PTX/Integer.cpp PTX/Launch.cpp
  PTX/Lexer.cpp PTX/Matrix.cpp PTX/Memory.cpp PTX/Move.cpp PTX/ParseKernel.cpp PTX/ParseModule.cpp
  PTX/SharedMemory.cpp PTX/Warp.cpp PTX/WarpLevel.cpp)
emulated_library(MeshfuseEmulatedCublasLt cublasLt ${cublas_major}
  CublasLt/Descriptors.cpp CublasLt/Matmul.cpp CublasLt/Product.cpp)
emulated_library(MeshfuseEmulatedNccl nccl 2
  Nccl/Calls.cpp Nccl/Lifetime.cpp Nccl/Messages.cpp Nccl/Reduce.cpp Nccl/Transfer.cpp)
target_link_libraries(MeshfuseEmulatedCublasLt PRIVATE MeshfuseEmulatedDriver)
target_link_libraries(MeshfuseEmulatedNccl PRIVATE MeshfuseEmulatedDriver)

# The loader gives a library to whoever asks for its soname. PyTorch links the real ones, so under
# their sonames these would break its import. The files keep the names that the runtime opens.
foreach(library MeshfuseEmulatedCublasLt MeshfuseEmulatedNccl)
  set(soname "emulated-$<TARGET_FILE_NAME:${library}>")
  set_target_properties(${library} PROPERTIES NO_SONAME ON)
  target_link_options(${library} PRIVATE "LINKER:-soname,${soname}")
  add_custom_command(TARGET ${library} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E create_symlink "$<TARGET_FILE_NAME:${library}>"
            "$<TARGET_FILE_DIR:${library}>/${soname}")
endforeach()

add_custom_target(MeshfuseEmulator DEPENDS MeshfuseEmulatedCublasLt MeshfuseEmulatedNccl)

meshfuse_unit_test(EmulatorTest
  Tests/CublasLtTest.cpp Tests/DriverTest.cpp Tests/InstructionTest.cpp Tests/KernelTest.cpp
  Tests/NcclTest.cpp Tests/TestGpu.cpp
  LINK MeshfuseEmulatedDriver MeshfuseEmulatedCublasLt MeshfuseEmulatedNccl)
# Real libraries on LD_LIBRARY_PATH must not take the stand-ins' place.
target_link_options(EmulatorTest PRIVATE LINKER:--disable-new-dtags)
set_target_properties(EmulatorTest PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../emulator")
