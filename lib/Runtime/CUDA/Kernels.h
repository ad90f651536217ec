// An executable's kernels on one GPU.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_KERNELS_H
#define MESHFUSE_LIB_RUNTIME_CUDA_KERNELS_H

#include "CUDA/Gpu.h"
#include "meshfuse/Executable/Executable.h"

#include <map>

namespace meshfuse::runtime::cuda {

struct Blas;
class Product;

/// Loads only the kernels, and the libraries, that the GPU's steps use.
class Kernels {
public:
  Kernels(const Gpu &gpu, const Executable &executable);
  ~Kernels();

  /// Makes `kernel` ready to launch, and returns the bytes of workspace that it needs.
  Expected<int64_t> prepare(uint32_t kernel);
  /// Runs each product that is new since the last call once, on memory of its own. cuBLASLt loads
  /// code at its first use, which synchronises the GPU and can deadlock beside a collective.
  Status warmUp();

  /// Enqueues a prepared kernel on the compute stream.
  Status launch(uint32_t kernel, std::span<const CUdeviceptr> buffers, CUdeviceptr workspace,
                std::span<const int64_t> origins);

private:
  struct Prepared {
    /// One for each launch of a generated kernel.
    std::vector<CUfunction> functions;
    std::unique_ptr<Product> product;
    int64_t workspaceBytes = 0;
  };

  Expected<Prepared> prepareGenerated(const GeneratedKernel &kernel);
  Expected<Prepared> prepareProduct(const ProductKernel &kernel);

  const Gpu &gpu;
  const Executable &executable;
  Owned<CUmodule> module;
  std::unique_ptr<Blas> blas;
  std::vector<std::optional<Prepared>> prepared;
  std::vector<uint32_t> coldProducts;
  /// The most dynamic shared memory that each function has been allowed.
  std::map<CUfunction, uint32_t> sharedBytes;
  /// Kept between launches for its memory.
  std::vector<const void *> parameters;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_KERNELS_H
