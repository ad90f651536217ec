#include "KernelTable.h"

#include "meshfuse/Codegen/Kernel/Print.h"
#include "meshfuse/Support/File.h"

#include "llvm/ADT/StringExtras.h"

namespace meshfuse::codegen {
namespace {

/// Names appear in traces, symbols and file names, so they stay short.
constexpr size_t kMostNamedOps = 6;

std::string describeOp(mlir::Operation *op) {
  std::string name = op->getName().stripDialect().str();
  if (auto reduce = llvm::dyn_cast<ReduceOp>(op))
    return concat(name, "_", nameOf(toReduction(reduce.getKind())));
  return name;
}

/// Fusion kinds ascend from ops that only move elements to those that shape a kernel.
FusionKind getKind(mlir::Operation &op) {
  auto fusible = llvm::dyn_cast<FusibleOpInterface>(op);
  return std::max(fusible ? fusible.getFusionKind() : FusionKind::Alone, FusionKind::Indexing);
}

} // namespace

std::string describeKernel(KernelOp kernel) {
  std::vector<std::pair<std::string, FusionKind>> ops;
  for (mlir::Operation &op : kernel.getBody()->without_terminator())
    if (std::pair entry(describeOp(&op), getKind(op)); !llvm::is_contained(ops, entry))
      ops.push_back(entry);
  auto onlyMoves = [](const auto &op) { return op.second == FusionKind::Indexing; };
  if (!llvm::all_of(ops, onlyMoves))
    std::erase_if(ops, onlyMoves);
  bool isCut = ops.size() > kMostNamedOps;
  while (isCut && ops.size() >= kMostNamedOps)
    ops.erase(llvm::min_element(ops, llvm::less_second()));
  return ops.empty() ? "copy"
                     : llvm::join(llvm::make_first_range(ops), "+") + (isCut ? "+etc" : "");
}

int32_t KernelTable::add(LoweredKernel::Body body, std::vector<int64_t> bufferBytes,
                         const std::string &stepName) {
  if (std::holds_alternative<std::monostate>(body))
    return -1;
  auto isEqual = [&](const Entry &entry) {
    return entry.bufferBytes == bufferBytes && entry.body == body;
  };
  auto index = static_cast<int32_t>(llvm::find_if(entries, isEqual) - entries.begin());
  if (index == std::ssize(entries)) {
    std::string name = concat("k", index, "_", stepName);
    std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
    entries.push_back({std::move(body), std::move(bufferBytes), name});
  }
  return index;
}

Status KernelTable::generate(Executable &executable, const BackendOptions &options) const {
  std::vector<KernelRequest> requests;
  for (const Entry &entry : entries) {
    if (const auto *attention = std::get_if<AttentionKernel>(&entry.body))
      requests.push_back({entry.name, *attention});
    if (const auto *loops = std::get_if<LoopKernel>(&entry.body)) {
      requests.push_back({entry.name, *loops});
      if (!options.dumpDirectory.empty())
        MF_TRY(
            writeFile(concat(options.dumpDirectory, "/", entry.name, ".loops"), toString(*loops)));
    }
  }
  auto generateCode = executable.target == Target::CPU ? generateCpuCode : generateCudaCode;
  MF_ASSIGN(GeneratedCode generated, generateCode(requests, options));
  executable.arch = std::move(generated.arch);
  executable.features = std::move(generated.features);
  executable.code = std::move(generated.code);

  auto next = generated.kernels.begin();
  for (const Entry &entry : entries) {
    if (const auto *product = std::get_if<ProductKernel>(&entry.body))
      executable.kernels.push_back({entry.bufferBytes, *product});
    else
      executable.kernels.push_back({entry.bufferBytes, std::move(*next++)});
  }
  return {};
}

} // namespace meshfuse::codegen
