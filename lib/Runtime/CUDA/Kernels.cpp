// An executable's kernels on one GPU.

#include "CUDA/Kernels.h"

#include "CUDA/Product.h"

#include <algorithm>
#include <utility>

namespace meshfuse::runtime::cuda {

Kernels::Kernels(const Gpu &gpu, const Executable &executable)
    : gpu(gpu), executable(executable), prepared(executable.kernels.size()) {}

Kernels::~Kernels() = default;

Expected<int64_t> Kernels::prepare(uint32_t kernel) {
  std::optional<Prepared> &entry = prepared[kernel];
  if (entry)
    return entry->workspaceBytes;
  const auto &body = executable.kernels[kernel].body;
  if (const auto *generated = std::get_if<GeneratedKernel>(&body)) {
    MF_ASSIGN(entry, prepareGenerated(*generated));
  } else {
    MF_ASSIGN(entry, prepareProduct(std::get<ProductKernel>(body)));
    coldProducts.push_back(kernel);
  }
  return entry->workspaceBytes;
}

Expected<Kernels::Prepared> Kernels::prepareGenerated(const GeneratedKernel &kernel) {
  Prepared result = {.workspaceBytes = kernel.workspaceBytes};
  for (const Launch &launch : kernel.launches) {
    if (!module) {
      const auto *ptx = reinterpret_cast<const char *>(executable.code.data());
      MF_ASSIGN(module, gpu.loadModule(std::string(ptx, executable.code.size())));
    }
    MF_ASSIGN(CUfunction function, gpu.findFunction(module.get(), launch.symbol));
    if (uint32_t &allowed = sharedBytes[function]; launch.dynamicSharedBytes > allowed) {
      MF_TRY(gpu.driver.check(
          gpu.driver.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(launch.dynamicSharedBytes)),
          concat("reserving ", launch.dynamicSharedBytes, " bytes of shared memory on ",
                 gpu.name())));
      allowed = launch.dynamicSharedBytes;
    }
    result.functions.push_back(function);
  }
  return result;
}

Expected<Kernels::Prepared> Kernels::prepareProduct(const ProductKernel &kernel) {
  if (!blas) {
    MF_ASSIGN(blas, Blas::open(gpu));
  }
  MF_ASSIGN(Product product, Product::create(*blas, kernel));
  Prepared result = {.workspaceBytes = product.workspaceBytes()};
  result.product = std::make_unique<Product>(std::move(product));
  return result;
}

Status Kernels::warmUp() {
  for (uint32_t kernel : std::exchange(coldProducts, {})) {
    std::vector<Owned<void *>> memory;
    std::vector<CUdeviceptr> buffers;
    for (int64_t bytes : executable.kernels[kernel].bufferBytes) {
      MF_ASSIGN(memory.emplace_back(), gpu.allocate(bytes));
      buffers.push_back(toDevicePointer(memory.back().get()));
    }
    MF_ASSIGN(Owned<void *> workspace, gpu.allocate(prepared[kernel]->workspaceBytes));
    Status launched = launch(kernel, buffers, toDevicePointer(workspace.get()), {});
    MF_TRY(gpu.synchronize(gpu.computeStream()));
    MF_TRY(launched);
  }
  return {};
}

Status Kernels::launch(uint32_t kernel, std::span<const CUdeviceptr> buffers, CUdeviceptr workspace,
                       std::span<const int64_t> origins) {
  const Prepared &entry = *prepared[kernel];
  if (entry.product)
    return entry.product->launch(buffers, workspace);

  parameters.clear();
  for (const CUdeviceptr &buffer : buffers)
    parameters.push_back(&buffer);
  parameters.push_back(&workspace);
  for (const int64_t &origin : origins)
    parameters.push_back(&origin);

  const auto &launches = std::get<GeneratedKernel>(executable.kernels[kernel].body).launches;
  for (size_t index = 0; index < launches.size(); ++index) {
    const Launch &launch = launches[index];
    MF_TRY(gpu.driver.check(
        gpu.driver.launchKernel(entry.functions[index], launch.grid[0], launch.grid[1],
                                launch.grid[2], launch.block[0], launch.block[1], launch.block[2],
                                launch.dynamicSharedBytes, gpu.computeStream(),
                                const_cast<void **>(parameters.data()), nullptr),
        "launching a kernel"));
  }
  return {};
}

} // namespace meshfuse::runtime::cuda
