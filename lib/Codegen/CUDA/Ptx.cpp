#include "Ptx.h"

#include "Arithmetic.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Program.h>

namespace meshfuse::codegen::cuda {
namespace {

/// Those with bf16, mma.m16n8k16 and cp.async. No instruction that we emit is newer than PTX 7.0.
constexpr Gpu kGpus[] = {{80, 70}, {86, 71}, {87, 74}, {89, 78}, {90, 78}, {100, 86}, {120, 87}};

/// Kernels come unrolled and scheduled, and the driver's compiler optimises again, so this only
/// inlines libdevice and tidies up.
constexpr const char *kPipeline =
    "cgscc(function(sroa,instsimplify,simplifycfg,instcombine<no-verify-fixpoint>,simplifycfg)),"
    "always-inline,globaldce,function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,adce)";

/// The toolkit that CUDA_HOME names, else that of the nvcc on the PATH, else the usual one.
std::vector<std::string> toolkitFolders() {
  if (const char *home = std::getenv("CUDA_HOME"); home && *home)
    return {home};
  std::vector<std::string> folders;
  llvm::SmallString<128> nvcc;
  if (auto found = llvm::sys::findProgramByName("nvcc");
      found && !llvm::sys::fs::real_path(*found, nvcc))
    folders.emplace_back(llvm::sys::path::parent_path(llvm::sys::path::parent_path(nvcc)));
  folders.insert(folders.end(), {"/usr/local/cuda", "/usr/lib/cuda"});
  return folders;
}

Expected<std::unique_ptr<llvm::Module>> openLibdevice(llvm::LLVMContext &context) {
  constexpr const char *kFile = "nvvm/libdevice/libdevice.10.bc";
  const std::vector<std::string> folders = toolkitFolders();
  for (const std::string &folder : folders) {
    const std::string path = concat(folder, "/", kFile);
    auto file = llvm::MemoryBuffer::getFile(path);
    if (!file)
      continue;
    auto library = llvm::getOwningLazyBitcodeModule(std::move(*file), context);
    if (!library)
      return Error("cannot read ", path, ": ", llvm::toString(library.takeError()));
    return std::move(*library);
  }
  return Error("there is no ", kFile, " in ", llvm::join(folders, " or "),
               "; install the CUDA Toolkit, or set CUDA_HOME to it");
}

/// Tells libdevice which GPU it is on, and that it must keep denormals and be precise.
void answerReflection(llvm::Module &module, const Gpu &gpu) {
  llvm::Function *reflect = module.getFunction("__nvvm_reflect");
  if (!reflect)
    return;
  for (llvm::User *user : llvm::make_early_inc_range(reflect->users())) {
    auto *call = llvm::cast<llvm::CallInst>(user);
    llvm::StringRef question;
    llvm::getConstantStringInfo(call->getArgOperand(0), question);
    const int answer = question == "__CUDA_ARCH" ? gpu.number * 10 : question == "__CUDA_PREC_SQRT";
    call->replaceAllUsesWith(llvm::ConstantInt::get(call->getType(), answer));
    call->eraseFromParent();
  }
}

Status linkLibdevice(llvm::Module &module, const std::string &name, const Gpu &gpu) {
  auto wanted = llvm::find_if(module, [](const llvm::Function &function) {
    return function.getName().starts_with(kLibdevicePrefix);
  });
  if (wanted == module.end())
    return {};
  auto library = openLibdevice(module.getContext());
  if (!library.ok())
    return library.error().at(concat("it needs ", wanted->getName().str(), " from libdevice"));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded))
    return Error("cannot link libdevice");

  answerReflection(module, gpu);
  for (llvm::Function &function : module) {
    if (function.isDeclaration() && function.getName().starts_with(kLibdevicePrefix))
      return Error("libdevice lacks ", function.getName().str());
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    // A call would cost a stack frame in local memory.
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  for (llvm::GlobalVariable &table : module.globals())
    if (!table.isDeclaration())
      table.setName(name + "_" + table.getName());
  return {};
}

} // namespace

Expected<Gpu> findGpu(const std::string &arch) {
  std::vector<std::string> names;
  for (const Gpu &gpu : kGpus) {
    if (arch.empty() || arch == gpu.name())
      return gpu;
    names.push_back(gpu.name());
  }
  return Error("unknown GPU architecture '", arch, "'; choose one of ", llvm::join(names, ", "));
}

Expected<std::string> compileToPtx(KernelModule &module, const std::string &name, const Gpu &gpu) {
  MF_ASSIGN(auto machine,
            createTargetMachine("nvptx64-nvidia-cuda", gpu.name(), concat("+ptx", gpu.ptxVersion)));
  llvm::LLVMContext context;
  MF_ASSIGN(auto translated, module.translate(context, *machine));
  MF_TRY(linkLibdevice(*translated, name, gpu));
  MF_TRY(optimize(*translated, *machine, kPipeline));
  return emitMachineCode(*translated, *machine, llvm::CodeGenFileType::AssemblyFile);
}

std::string joinPtx(std::span<const std::string> modules) {
  std::string joined;
  llvm::StringSet<> declared;
  for (const std::string &module : modules)
    for (llvm::StringRef line : llvm::split(module, '\n')) {
      const bool isOnce = line.starts_with(".version") || line.starts_with(".target") ||
                          line.starts_with(".address_size") || line.starts_with(".extern");
      if (!line.empty() && (!isOnce || declared.insert(line).second))
        joined.append(line).push_back('\n');
    }
  return joined;
}

} // namespace meshfuse::codegen::cuda
