// Code is compiled for the baseline plus a short list of features, so the list that an executable
// records is exact, and is one that a runtime without LLVM can check.

#include "Processor.h"

#include "meshfuse/Codegen/Emit/Lowering.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/TargetParser/Host.h>

namespace meshfuse::codegen::cpu {
namespace {

constexpr std::array kX86Features = {"sse3",     "ssse3",    "sse4.1",  "sse4.2", "avx",
                                     "avx2",     "fma",      "f16c",    "bmi2",   "avx512f",
                                     "avx512bw", "avx512dq", "avx512vl"};

Processor describe(const llvm::Triple &triple, const std::string &name,
                   llvm::function_ref<bool(const std::string &)> supports) {
  Processor processor{triple, name, {}};
  if (!triple.isX86())
    processor.features = {"neon"};
  else
    llvm::copy_if(kX86Features, std::back_inserter(processor.features), supports);
  return processor;
}

Expected<Processor> findHost() {
  llvm::Triple host(llvm::sys::getProcessTriple());
  if (!host.isOSLinux() || !(host.getArch() == llvm::Triple::x86_64 || host.isAArch64()))
    return Error("kernels run on x86-64 and AArch64 Linux, but this host is ", host.str());
  // A virtual machine may hide features that its processor's name implies.
  llvm::StringMap<bool> available = llvm::sys::getHostCPUFeatures();
  return describe(host, llvm::sys::getHostCPUName().str(),
                  [&](const std::string &feature) { return available.lookup(feature); });
}

} // namespace

bool Processor::has(std::string_view feature) const {
  return llvm::is_contained(features, feature);
}

int64_t Processor::vectorBytes() const {
  if (has("avx512bw"))
    return 64;
  return has("avx2") ? 32 : 16;
}

Expected<std::unique_ptr<llvm::TargetMachine>> Processor::createMachine() const {
  std::string enabled = features.empty() ? "" : "+" + llvm::join(features, ",+");
  return createTargetMachine(triple.str(), isX86() ? "x86-64" : "generic", enabled);
}

Expected<Processor> findProcessor(const std::string &arch) {
  if (arch.empty())
    return findHost();
  for (const char *name : {"x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"}) {
    auto machine = createTargetMachine(name, arch, "");
    if (!machine.ok())
      continue;
    llvm::Triple triple(name);
    auto supports = [&](const std::string &feature) {
      return (*machine)->getMCSubtargetInfo()->checkFeatures("+" + feature);
    };
    if (!triple.isX86() || supports("64bit"))
      return describe(triple, arch, supports);
  }
  return Error("unknown CPU '", arch,
               "'; give LLVM's name for an x86-64 or AArch64 processor, such as x86-64-v3, znver4 "
               "or neoverse-v1, or none for this host");
}

} // namespace meshfuse::codegen::cpu
