// Chooses the form of a kernel. Attention, which only needs describing, is lowered here too.

#include "Stages.h"

#include "meshfuse/Dialect/Program.h"

namespace meshfuse::codegen {
namespace {

constexpr int64_t kLargestAttentionDepth = 256;

/// Null unless the kernel is one attention of its inputs.
AttentionOp getAttention(KernelOp kernel) {
  auto attention = getYielded(kernel, 0).getDefiningOp<AttentionOp>();
  bool isAlone = attention && kernel.getNumResults() == 1 &&
                 llvm::all_of(attention->getOperands(), llvm::IsaPred<mlir::BlockArgument>);
  return isAlone ? attention : nullptr;
}

Expected<LoweredKernel> lowerAttention(AttentionOp op, DeviceClass &devices) {
  const Shape &query = devices.localShape(op.getQuery());
  const Shape &value = devices.localShape(op.getValue());
  AttentionKernel kernel{.type = elementTypeOf(op),
                         .batch = query[0],
                         .queries = query[1],
                         .keys = value[1],
                         .heads = query[2],
                         .keyHeads = value[2],
                         .depth = query[3],
                         .valueDepth = value[3],
                         .scale = op.getEffectiveScale(),
                         .causal = op.getCausal().has_value(),
                         .causalOffset = op.getCausal().value_or(0)};
  if (kernel.type == ElementType::F64 || kernel.depth == 0 ||
      std::max(kernel.depth, kernel.valueDepth) > kLargestAttentionDepth)
    return errorAt(op, concat("fused attention takes f32, f16 or bf16, and depths from 1 to ",
                              kLargestAttentionDepth));
  if (mlir::Value mask = op.getMask()) {
    kernel.maskType = elementTypeOf(mask);
    kernel.maskStrides = rowMajorStrides(devices.localShape(mask));
    for (auto [stride, size] : llvm::zip_equal(kernel.maskStrides, shapeOf(mask)))
      stride = size == 1 ? 0 : stride;
  }
  return LoweredKernel{kernel, {devices.originOf(op.getQuery(), 1)}};
}

} // namespace

Error errorAt(mlir::Operation *op, const std::string &message) {
  std::string place = describeLocation(op->getLoc());
  return place.empty() ? Error(message) : Error(message).at(place);
}

llvm::SmallVector<mlir::Value> getBufferInputs(KernelOp kernel) {
  AttentionOp attention = getAttention(kernel);
  if (!attention)
    return kernel.getInputs();
  return llvm::map_to_vector(attention->getOperands(), [&](mlir::Value operand) -> mlir::Value {
    return kernel.getInputs()[llvm::cast<mlir::BlockArgument>(operand).getArgNumber()];
  });
}

Expected<LoweredKernel> lowerKernel(KernelOp kernel, DeviceClass &devices, Target target,
                                    llvm::ArrayRef<SharedBuffer> shared) {
  auto isEmpty = [&](mlir::Value value) { return devices.localElements(value) == 0; };
  if (llvm::all_of(kernel.getResults(), isEmpty))
    return LoweredKernel{};
  // Only loops can run in place, and they say when they cannot.
  if (shared.empty()) {
    if (AttentionOp attention = getAttention(kernel))
      return lowerAttention(attention, devices);
    if (std::optional<ProductKernel> product = matchProduct(kernel, devices, target))
      return LoweredKernel{*product};
  }
  return lowerToLoops(kernel, devices, shared);
}

} // namespace meshfuse::codegen
