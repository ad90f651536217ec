// The last step to a LoopKernel. Kernels that do the same work should come out equal, and with the
// longest loops that their addresses allow.

#include "Stages.h"

#include "meshfuse/Codegen/Addresses.h"
#include "meshfuse/Codegen/Emit/Analysis.h"

namespace meshfuse::codegen {
namespace {

void removeDeadNodes(LoopKernel &kernel) {
  std::vector<NodeId> newIds(kernel.nodes.size(), kNoNode);
  std::vector<Node> nodes;
  for (NodeId id : getLiveNodes(kernel)) {
    newIds[id] = static_cast<NodeId>(nodes.size());
    nodes.push_back(std::move(kernel.nodes[id]));
    for (NodeId &operand : nodes.back().operands)
      operand = newIds[operand];
  }
  kernel.nodes = std::move(nodes);
  for (Store &store : kernel.stores) {
    store.value = newIds[store.value];
    store.mask = store.mask == kNoNode ? kNoNode : newIds[store.mask];
  }
  for (Affine *address : getAddresses(kernel))
    for (auto &[node, coefficient] : address->terms)
      node = newIds[node];
}

void removeDeadOrigins(LoopKernel &kernel, std::vector<Origin> &origins) {
  std::vector<Origin> used;
  std::vector<int64_t> multiples;
  for (Node &node : kernel.nodes) {
    if (node.opcode != Opcode::Origin)
      continue;
    used.push_back(origins[node.slot]);
    multiples.push_back(kernel.originMultiples[node.slot]);
    node.slot = static_cast<int32_t>(used.size()) - 1;
  }
  origins = std::move(used);
  kernel.originMultiples = std::move(multiples);
}

void removeDim(LoopKernel &kernel, int64_t dim) {
  kernel.dims.erase(kernel.dims.begin() + dim);
  for (Affine *address : getAddresses(kernel))
    address->strides.erase(address->strides.begin() + dim);
}

/// Drops the dimensions that nothing loops over, and makes the others outer if no row matters.
void settleRows(LoopKernel &kernel) {
  bool combines = llvm::any_of(kernel.nodes, [](const Node &node) {
    return node.opcode == Opcode::Reduce || node.opcode == Opcode::Scan;
  });
  auto perElement = llvm::count_if(kernel.stores, [](const Store &at) { return at.perElement; });
  bool needsRow = combines || perElement > 0;
  for (int64_t dim = std::ssize(kernel.dims) - 1; dim >= 0; --dim)
    if (kernel.dims[dim].extent == 1 || (kernel.dims[dim].inner && !needsRow))
      removeDim(kernel, dim);

  bool hasRow = llvm::any_of(kernel.dims, [](LoopDim dim) { return dim.inner; });
  if (hasRow && (combines || kernel.ordered || perElement < std::ssize(kernel.stores)))
    return;
  kernel.ordered = false;
  for (LoopDim &dim : kernel.dims)
    dim.inner = false;
  for (Store &store : kernel.stores)
    store.perElement = true;
}

void mergeDims(LoopKernel &kernel) {
  for (int64_t major = std::ssize(kernel.dims) - 2; major >= 0; --major) {
    int64_t minor = major + 1;
    auto continuesMinor = [&](const Affine *address) {
      int64_t span = 0;
      return !llvm::MulOverflow(address->strides[minor], kernel.dims[minor].extent, span) &&
             address->strides[major] == span;
    };
    if (kernel.dims[major].inner != kernel.dims[minor].inner ||
        !llvm::all_of(getAddresses(kernel), continuesMinor))
      continue;
    kernel.dims[minor].extent *= kernel.dims[major].extent;
    removeDim(kernel, major);
  }
}

} // namespace

std::vector<NodeId> getLiveNodes(const LoopKernel &kernel) {
  return KernelAnalysis(kernel).neededBy(rootsOf(kernel.stores));
}

void simplify(LoopKernel &kernel, std::vector<Origin> &origins) {
  removeDeadNodes(kernel);
  removeDeadOrigins(kernel, origins);
  for (Affine *address : getAddresses(kernel))
    address->strides.resize(kernel.dims.size());
  settleRows(kernel);
  mergeDims(kernel);
}

} // namespace meshfuse::codegen
