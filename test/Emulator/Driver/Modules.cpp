// The driver's functions for loading PTX and launching its kernels.

#include "Driver/Machine.h"

#include <algorithm>
#include <cstring>

using namespace meshfuse;
using namespace meshfuse::emulator;

struct CUmod_st {
  int gpu = 0;
  std::shared_ptr<const ptx::Module> program;
  std::vector<std::byte> data;
  std::map<const ptx::Kernel *, CUfunction> functions;
};

struct CUfunc_st {
  std::weak_ptr<CUmod_st> module;
  const ptx::Kernel *kernel = nullptr;
  uint32_t maxDynamicSharedBytes = 0;
};

namespace {

constexpr uint32_t defaultSharedBytes = 48 << 10;

struct Modules {
  Handles<CUmod_st> loaded;
  Handles<CUfunc_st> functions;
  /// Every GPU loads the same text, which is decoded once.
  std::unordered_map<std::string, std::weak_ptr<const ptx::Module>> decoded;
  uint64_t launches = 0;
};

Modules &modules() {
  static auto &all = *new Modules;
  return all;
}

uint32_t maxSharedBytes(int capability) {
  int kibibytes = capability == 90 || capability == 100 ? 227
                  : capability == 80                    ? 163
                  : capability > 80                     ? 99
                                                        : 64;
  return kibibytes << 10;
}

/// The newest PTX that a driver knows: 78 for CUDA 11.8, 80 for 12.0, 87 for 12.8, 90 for 13.0.
int newestPtx(int driverVersion) {
  int major = driverVersion / 1000;
  int minor = driverVersion % 1000 / 10;
  return (major - 4) * 10 + (major == 12 && minor > 5 ? minor - 1 : minor);
}

/// The first PTX that knows a target.
int oldestPtx(const ptx::Module &module) {
  int target = module.target;
  if (target == 90 && module.exactTarget)
    return 80;
  return target >= 120   ? 87
         : target >= 100 ? 86
         : target >= 89  ? 78
         : target >= 86  ? 71
         : target >= 80  ? 70
                         : 60;
}

Verdict checkModule(const ptx::Module &module, const Settings &settings) {
  MF_TRY(require(module.version <= newestPtx(settings.driverVersion),
                 CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX ", module.version / 10.0,
                 " is too new for driver version ", settings.driverVersion));
  MF_TRY(require(module.version >= oldestPtx(module), CUDA_ERROR_INVALID_PTX, "PTX ",
                 module.version / 10.0, " does not know the target sm_", module.target));
  MF_TRY(require(module.exactTarget ? module.target == settings.capability
                                    : module.target <= settings.capability,
                 CUDA_ERROR_INVALID_PTX, "code for sm_", module.target, " does not run on sm_",
                 settings.capability));
  uint32_t maxParameterBytes = module.version >= 81 ? 32764 : 4352;
  for (const auto &[name, kernel] : module.kernels) {
    MF_TRY(require(kernel.staticSharedBytes <= defaultSharedBytes, CUDA_ERROR_INVALID_PTX,
                   "kernel ", name, " has more than 48 KiB of static shared memory"));
    MF_TRY(require(kernel.parameterBytes <= maxParameterBytes, CUDA_ERROR_INVALID_PTX, "kernel ",
                   name, " has more than ", maxParameterBytes, " bytes of parameters"));
  }
  return {};
}

Verdict load(Machine &machine, CUmodule *module, const char *text) {
  MF_TRY(machine.checkContext());
  std::erase_if(modules().decoded, [](const auto &entry) { return entry.second.expired(); });
  std::weak_ptr<const ptx::Module> &cached = modules().decoded[text];
  std::shared_ptr<const ptx::Module> program = cached.lock();
  if (!program) {
    Expected<ptx::Module> parsed = ptx::parseModule(text);
    if (!parsed.ok())
      return {CUDA_ERROR_INVALID_PTX, parsed.error().message()};
    cached = program = std::make_shared<ptx::Module>(std::move(*parsed));
  }
  MF_TRY(checkModule(*program, machine.settings));
  *module = modules().loaded.add({Machine::currentGpu(), program, program->data});
  return {};
}

Verdict checkShape(const CUfunc_st &function, const ptx::Launch &launch) {
  const ptx::Kernel &kernel = *function.kernel;
  auto [x, y, z] = launch.grid;
  MF_TRY(require(std::min({x, y, z}) > 0 && x <= INT32_MAX && std::max(y, z) <= 65535,
                 CUDA_ERROR_INVALID_VALUE, kernel.name, " cannot have a grid of ", x, "x", y, "x",
                 z));
  const ptx::Dim3 &block = launch.block;
  uint64_t threads = uint64_t{block[0]} * block[1] * block[2];
  MF_TRY(require(threads > 0 && threads <= kernel.maxThreads && block[2] <= 64 &&
                     kernel.requiredBlock.value_or(block) == block,
                 CUDA_ERROR_INVALID_VALUE, kernel.name, " cannot have a block of ", block[0], "x",
                 block[1], "x", block[2]));
  return require(launch.dynamicSharedBytes <= function.maxDynamicSharedBytes,
                 CUDA_ERROR_INVALID_VALUE, kernel.name, " asks for ", launch.dynamicSharedBytes,
                 " bytes of dynamic shared memory, but has opted into only ",
                 function.maxDynamicSharedBytes);
}

/// A launch with its parameters copied, as it waits in a stream or a graph.
struct PendingLaunch {
  CUfunc_st function;
  ptx::Launch launch;
  std::vector<std::byte> parameters;

  Step operator()(uint64_t) {
    std::shared_ptr<CUmod_st> module = function.module.lock();
    if (!module)
      return {{CUDA_ERROR_LAUNCH_FAILED, "its module was unloaded before it ran"}};
    const Machine &machine = Machine::get();
    launch.parameters = parameters;
    launch.moduleData = module->data;
    launch.findGlobal = [&](uint64_t address, uint64_t bytes) {
      return machine.memory.find(module->gpu, address, bytes);
    };
    launch.seed = (machine.settings.seed + ++modules().launches) * 0x9e3779b97f4a7c15;
    launch.dropBarriers = machine.settings.fault == Settings::Fault::DropBarriers;
    std::optional<ptx::Fault> fault = ptx::run(*function.kernel, launch);
    constexpr std::array codes = {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                  CUDA_ERROR_LAUNCH_FAILED};
    return fault ? Step{{codes[fault->kind], fault->message}} : Step();
  }
};

} // namespace

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned optionCount,
                            CUjit_option *options, void **values) {
  return driverCall(__func__, [&](Machine &machine) {
    auto option = [&](CUjit_option wanted) {
      auto index = std::find(options, options + optionCount, wanted) - options;
      return index < optionCount ? values[index] : nullptr;
    };
    Verdict verdict = load(machine, module, static_cast<const char *>(image));
    if (auto *log = static_cast<char *>(option(CU_JIT_ERROR_LOG_BUFFER)))
      std::snprintf(log, reinterpret_cast<size_t>(option(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)), "%s",
                    verdict.message.c_str());
    return verdict;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(modules().loaded.check(module, CUDA_ERROR_INVALID_HANDLE));
    for (auto [kernel, function] : module->functions)
      MF_TRY(modules().functions.remove(function, CUDA_ERROR_INVALID_HANDLE));
    return modules().loaded.remove(module, CUDA_ERROR_INVALID_HANDLE);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(modules().loaded.check(module, CUDA_ERROR_INVALID_HANDLE));
    auto found = module->program->kernels.find(name);
    MF_TRY(require(found != module->program->kernels.end(), CUDA_ERROR_NOT_FOUND,
                   "the module has no kernel ", name));
    const ptx::Kernel &kernel = found->second;
    CUfunction &known = module->functions[&kernel];
    if (!known)
      known = modules().functions.add(
          {modules().loaded.share(module), &kernel, defaultSharedBytes - kernel.staticSharedBytes});
    *function = known;
    return {};
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(modules().functions.check(function, CUDA_ERROR_INVALID_HANDLE));
    MF_TRY(require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   CUDA_ERROR_NOT_SUPPORTED, "attribute ", attribute, " is not emulated"));
    uint32_t limit = maxSharedBytes(machine.settings.capability);
    MF_TRY(require(value >= 0 && value + function->kernel->staticSharedBytes <= limit,
                   CUDA_ERROR_INVALID_VALUE, "a block has at most ", limit,
                   " bytes of shared memory"));
    function->maxDynamicSharedBytes = value;
    return {};
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **parameters, void **extra) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkCurrentStream(stream));
    MF_TRY(modules().functions.check(function, CUDA_ERROR_INVALID_HANDLE));
    const ptx::Kernel &kernel = *function->kernel;
    MF_TRY(require(function->module.lock()->gpu == stream->gpu, CUDA_ERROR_INVALID_HANDLE,
                   kernel.name, " was loaded on another GPU"));
    MF_TRY(require(!extra && (parameters || kernel.parameters.empty()), CUDA_ERROR_INVALID_VALUE,
                   "expected the parameters as an array of pointers"));
    PendingLaunch pending = {*function,
                             {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes},
                             std::vector<std::byte>(kernel.parameterBytes)};
    MF_TRY(checkShape(*function, pending.launch));
    for (auto [offset, bytes] : kernel.parameters)
      std::memcpy(&pending.parameters[offset], *parameters++, bytes);
    return machine.enqueue(stream, {.name = "a launch", .attempt = std::move(pending)});
  });
}
