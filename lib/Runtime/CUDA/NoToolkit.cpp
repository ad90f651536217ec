// Stands for the CUDA backend in a build that lacks what it takes to compile it.

#include "Backend.h"

namespace meshfuse::runtime {

Expected<std::unique_ptr<Backend>> createCudaBackend(const PlatformOptions &) {
  return Error("this build of meshfuse cannot run on GPUs, because it was configured "
               "without " MESHFUSE_CUDA_MISSING "; install what is missing and build again");
}

} // namespace meshfuse::runtime
