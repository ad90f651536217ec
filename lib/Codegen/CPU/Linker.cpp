// lld runs as a program of its own. As a library it resets every LLVM command-line option of the
// process, those of the host included, and only one link may run at a time.

#include "Linker.h"

#include "meshfuse/Codegen/Emit/Lowering.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/InterfaceStub/ELFObjHandler.h>
#include <llvm/InterfaceStub/IFSStub.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

namespace meshfuse::codegen::cpu {
namespace {

/// What kernels call, and what LLVM calls for them where a processor lacks the instruction. Each
/// also has a form for F32.
constexpr std::array kMathFunctions = {"ceil",      "cos",  "erf", "exp",   "expm1",
                                       "floor",     "fmod", "log", "log1p", "pow",
                                       "roundeven", "sin",  "tanh"};

/// Writes a stand-in for libm, so that linking needs no libraries of the target, yet records the
/// dependency and rejects every other import.
Status writeMathStub(const std::string &path, const llvm::Triple &triple) {
  llvm::ifs::IFSStub stub;
  stub.SoName = "libm.so.6";
  stub.Target.Arch = triple.isX86() ? llvm::ELF::EM_X86_64 : llvm::ELF::EM_AARCH64;
  stub.Target.BitWidth = llvm::ifs::IFSBitWidthType::IFS64;
  stub.Target.Endianness = llvm::ifs::IFSEndiannessType::Little;
  for (std::string name : kMathFunctions)
    for (const char *suffix : {"", "f"})
      stub.Symbols.emplace_back(name + suffix).Type = llvm::ifs::IFSSymbolType::Func;
  if (llvm::Error problem = llvm::ifs::writeBinaryStub(path, stub))
    return Error("cannot write ", path, ": ", toString(std::move(problem)));
  return {};
}

Expected<std::string> findLinker() {
  if (auto beside = llvm::sys::findProgramByName("ld.lld", {MESHFUSE_LLVM_TOOLS}))
    return *beside;
  for (const char *name : {"ld.lld-22", "ld.lld"})
    if (auto onPath = llvm::sys::findProgramByName(name))
      return *onPath;
  return Error("CPU kernels are linked with ld.lld, which is neither in " MESHFUSE_LLVM_TOOLS
               " nor on the PATH; install lld-22");
}

Expected<std::string> readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return Error("cannot read ", path, ": ", buffer.getError().message());
  return (*buffer)->getBuffer().str();
}

Status run(const std::vector<std::string> &command, const std::string &logPath) {
  llvm::SmallVector<llvm::StringRef> arguments(command.begin(), command.end());
  std::optional<llvm::StringRef> redirects[] = {"", logPath, logPath};
  std::string problem;
  if (llvm::sys::ExecuteAndWait(command[0], arguments, std::nullopt, redirects, 0, 0, &problem) ==
      0)
    return {};
  auto log = readFile(logPath);
  return Error(command[0], " could not link the kernels: ", problem, log.ok() ? *log : "");
}

} // namespace

Expected<std::vector<std::byte>> linkSharedObject(std::span<const std::string> objects,
                                                  const llvm::Triple &triple) {
  MF_ASSIGN(std::string linker, findLinker());
  llvm::SmallString<128> created;
  if (std::error_code problem = llvm::sys::fs::createUniqueDirectory("meshfuse", created))
    return Error("cannot create a folder in TMPDIR to link kernels in: ", problem.message());
  std::string folder(created);
  llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  std::string output = folder + "/kernels.so";
  std::vector<std::string> command = {
      linker, "-shared", "--no-undefined", "--as-needed", "--threads=1", "-o", output};
  for (auto [index, object] : llvm::enumerate(objects)) {
    std::string name = concat(index, ".o");
    MF_TRY(writeDump(folder, name, object));
    command.push_back(concat(folder, "/", name));
  }
  command.push_back(folder + "/libm.so");
  MF_TRY(writeMathStub(command.back(), triple));
  MF_TRY(run(command, folder + "/log"));

  MF_ASSIGN(std::string linked, readFile(output));
  auto bytes = std::as_bytes(std::span(linked));
  return std::vector(bytes.begin(), bytes.end());
}

} // namespace meshfuse::codegen::cpu
