#include "Regroup.h"

#include <map>
#include <ranges>

namespace meshfuse::codegen::cuda {
namespace {

class Regrouper {
public:
  Regrouper(const LoopKernel &source, const std::vector<DimGroup> &groups)
      : source(source), groups(groups), result(source) {
    result.dims.clear();
    result.nodes.clear();
    for (const DimGroup &group : groups) {
      result.dims.push_back({1, group.inner});
      for (int dim : group.dims)
        result.dims.back().extent *= source.dims[dim].extent;
    }
  }

  LoopKernel run() {
    for (Node node : source.nodes) {
      for (NodeId &operand : node.operands)
        operand = renamed[operand];
      if (node.opcode == Opcode::Index || node.opcode == Opcode::Load)
        node.address = rewrite(node.address);
      else
        node.address = {};
      renamed.push_back(intern(node));
    }
    for (Store &store : result.stores) {
      store.address = rewrite(store.address);
      store.value = renamed[store.value];
      store.mask = store.mask == kNoNode ? kNoNode : renamed[store.mask];
    }
    return std::move(result);
  }

private:
  /// Neighbouring dimensions of a group that an address treats as one.
  struct Run {
    int64_t stride;
    int64_t extent;
    /// The product of the extents that follow it in the group.
    int64_t below;
  };

  NodeId intern(const Node &node) {
    auto [entry, added] = known.try_emplace(node, result.nodes.size());
    if (added)
      result.nodes.push_back(node);
    return entry->second;
  }

  NodeId withConstant(Opcode opcode, NodeId operand, int64_t constant) {
    const NodeId right = intern({.type = ElementType::I64, .bits = constant});
    return intern({.opcode = opcode, .type = ElementType::I64, .operands = {operand, right}});
  }

  NodeId coordinate(size_t group, const Run &run) {
    Affine flat{.strides = std::vector<int64_t>(groups.size())};
    flat.strides[group] = 1;
    NodeId id = intern({.opcode = Opcode::Index, .type = ElementType::I64, .address = flat});
    if (run.below > 1)
      id = withConstant(Opcode::Div, id, run.below);
    if (run.below * run.extent < result.dims[group].extent)
      id = withConstant(Opcode::Rem, id, run.extent);
    return id;
  }

  std::vector<Run> runsOf(const Affine &address, const DimGroup &group) const {
    std::vector<Run> runs;
    int64_t below = 1;
    for (int dim : std::views::reverse(group.dims)) {
      const int64_t extent = source.dims[dim].extent;
      if (extent == 1)
        continue;
      if (runs.empty() || address.strides[dim] != runs.back().stride * runs.back().extent)
        runs.push_back({address.strides[dim], 1, below});
      runs.back().extent *= extent;
      below *= extent;
    }
    return runs;
  }

  Affine rewrite(const Affine &address) {
    Affine flat{address.constant, std::vector<int64_t>(groups.size()), address.terms};
    for (auto &term : flat.terms)
      term.first = renamed[term.first];
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const Run &run : runsOf(address, groups[group])) {
        if (run.stride == 0)
          continue;
        if (run.extent >= result.dims[group].extent) // the whole group, or an empty one
          flat.strides[group] = run.stride;
        else
          flat.terms.emplace_back(coordinate(group, run), run.stride);
      }
    }
    return flat;
  }

  const LoopKernel &source;
  const std::vector<DimGroup> &groups;
  LoopKernel result;
  std::vector<NodeId> renamed;
  std::map<Node, NodeId> known;
};

} // namespace

LoopKernel regroup(const LoopKernel &kernel, const std::vector<DimGroup> &groups) {
  return Regrouper(kernel, groups).run();
}

} // namespace meshfuse::codegen::cuda
