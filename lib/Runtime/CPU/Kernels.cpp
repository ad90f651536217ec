#include "CPU/Kernels.h"

#include "CPU/Features.h"

#include <numeric>

namespace meshfuse::runtime::cpu {

Expected<Kernels> Kernels::load(const Executable &executable) {
  MF_TRY(checkHostRuns(executable.arch, executable.features));
  Kernels kernels(executable);
  if (!executable.code.empty()) {
    MF_ASSIGN(kernels.code, SharedLibrary::fromMemory("the program's code", executable.code));
  }
  for (const Kernel &kernel : executable.kernels)
    if (Status status = kernels.loadKernel(kernel); !status.ok())
      return status.error().at(concat("kernel ", &kernel - executable.kernels.data()));
  return kernels;
}

Status Kernels::loadKernel(const Kernel &kernel) {
  std::vector<CpuKernelFunction> &launches = functions.emplace_back();
  if (const auto *product = std::get_if<ProductKernel>(&kernel.body)) {
    MF_TRY(OneDnn::checkSupported(*product));
    if (!oneDnn) {
      MF_ASSIGN(oneDnn, OneDnn::open());
    }
    return {};
  }
  for (const Launch &launch : std::get<GeneratedKernel>(kernel.body).launches) {
    if (!code)
      return Error("the program has no code for ", launch.symbol);
    MF_TRY(code->resolve(launch.symbol.c_str(), launches.emplace_back()));
  }
  return {};
}

int64_t Kernels::workspaceBytes(const FlatCompute &step) const {
  const auto *generated = std::get_if<GeneratedKernel>(&executable->kernels[step.kernel].body);
  return generated ? generated->workspaceBytes : 0;
}

Status Kernels::run(const FlatCompute &step, void *const *buffers, void *workspace,
                    const Crew &crew) const {
  const Kernel &kernel = executable->kernels[step.kernel];
  if (const auto *product = std::get_if<ProductKernel>(&kernel.body))
    return oneDnn->multiply(*product, buffers, crew);
  int64_t bytes = std::reduce(kernel.bufferBytes.begin(), kernel.bufferBytes.end());
  const std::vector<Launch> &launches = std::get<GeneratedKernel>(kernel.body).launches;
  for (size_t index = 0; index < launches.size(); ++index)
    crew.share(launches[index].workItems, bytes, [&](Interval items) {
      functions[step.kernel][index](buffers, step.origins.data(), workspace, items.begin,
                                    items.end);
    });
  return {};
}

} // namespace meshfuse::runtime::cpu
