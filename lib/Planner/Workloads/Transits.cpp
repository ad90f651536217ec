#include "Workloads/Transits.h"

#include "Codegen/Program/Transits.h"
#include "Runtime/CPU/Pulls.h"
#include "Transforms/Scheduling/Storage.h"

#include "meshfuse/Dialect/Program.h"

namespace meshfuse::planner {
namespace {

using codegen::DeviceClass;

mlir::Value skipViews(mlir::Value value) {
  while (codegen::isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

mlir::Value getFirstInMemory(mlir::Value value) {
  while (mlir::Value viewed = getViewedOperand(value))
    value = viewed;
  return value;
}

mlir::Value findFed(KernelOp kernel, MeshTable &meshes, DeviceClass &devices) {
  mlir::Operation *next = kernel->getNextNode();
  while (codegen::isView(next))
    next = next->getNextNode();
  mlir::Value result = kernel.getResult(0);
  if (auto start = llvm::dyn_cast<CommunicationOpInterface>(next))
    for (unsigned item = 0; item < start->getNumResults(); ++item)
      if (skipViews(start->getOperand(item)) == result &&
          codegen::paysToFeed(meshes.getExchange(start, item), devices.localBytes(result),
                              devices.localBytes(start->getResult(item))))
        return result;
  return {};
}

mlir::Value findConsumed(KernelOp kernel, MeshTable &meshes, DeviceClass &devices) {
  mlir::Operation *previous = kernel->getPrevNode();
  while (codegen::isView(previous))
    previous = previous->getPrevNode();
  if (!llvm::isa_and_present<WaitOp>(previous))
    return {};
  for (mlir::Value input : kernel.getInputs()) {
    auto target = llvm::dyn_cast<mlir::OpResult>(getFirstInMemory(input));
    if (!target || skipViews(input).getDefiningOp() != previous)
      continue;
    Exchange exchange = meshes.getExchange(llvm::cast<CommunicationOpInterface>(target.getOwner()),
                                           target.getResultNumber());
    if (codegen::paysToConsume(exchange, devices.localBytes(input)) &&
        !runtime::cpu::needsTwoRounds(exchange))
      return input;
  }
  return {};
}

/// Whether any other value of `function`, or the scratch of a callee, may overlap `buffer`.
bool sharesScratch(mlir::func::FuncOp function, mlir::Value buffer, DeviceClass &devices,
                   size_t index) {
  int64_t begin = getScratchPlace(buffer).getOffsets()[index];
  int64_t end = begin + devices.localBytes(buffer);
  for (mlir::Operation &op : function.getOps()) {
    if (auto callee = op.getAttrOfType<BufferAttr>(attr::kScratch);
        callee && callee.getOffsets()[index] < end)
      return true;
    for (mlir::Value other : op.getResults())
      if (BufferAttr place = getScratchPlace(other); place && getFirstInMemory(other) != buffer)
        if (int64_t offset = place.getOffsets()[index];
            offset < end && offset + devices.localBytes(other) > begin)
          return true;
  }
  return false;
}

} // namespace

BufferAttr getScratchPlace(mlir::Value value) {
  auto result = llvm::dyn_cast<mlir::OpResult>(value);
  auto places =
      result ? result.getOwner()->getAttrOfType<mlir::ArrayAttr>(attr::kBuffers) : nullptr;
  auto place = places ? llvm::cast<BufferAttr>(places[result.getResultNumber()]) : nullptr;
  return place && place.getSpace() == BufferSpace::Scratch ? place : nullptr;
}

mlir::Value findSkippedBuffer(KernelOp kernel, MeshTable &meshes, DeviceClass &devices) {
  if (kernel->getNumResults() != 1 || devices.localElements(kernel.getResult(0)) == 0)
    return {};
  mlir::Value buffer = findFed(kernel, meshes, devices);
  if (!buffer || !codegen::hasOneReader(buffer))
    buffer = findConsumed(kernel, meshes, devices);
  if (!buffer || !codegen::hasOneReader(buffer))
    return {};
  Expected<codegen::LoweredKernel> lowered = codegen::lowerKernel(kernel, devices, Target::CPU, {});
  return lowered.ok() && codegen::cutTile(lowered->body) ? buffer : nullptr;
}

llvm::SmallVector<mlir::Value> findUntouchedBuffers(mlir::func::FuncOp function, MeshTable &meshes,
                                                    DeviceClass &devices, size_t index) {
  llvm::SmallVector<mlir::Value> untouched;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    // The runtime may keep a kernel to itself if its other buffers are reused, as scratch is.
    auto values = llvm::concat<mlir::Value>(kernel.getInputs(), kernel.getResults());
    if (llvm::count_if(values, getScratchPlace) != 1)
      continue;
    mlir::Value buffer = findSkippedBuffer(kernel, meshes, devices);
    if (buffer && getScratchPlace(buffer) &&
        !sharesScratch(function, getFirstInMemory(buffer), devices, index))
      untouched.push_back(getFirstInMemory(buffer));
  }
  return untouched;
}

} // namespace meshfuse::planner
