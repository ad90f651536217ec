// A thread works on packets: `lanes` neighbouring points along one dimension, starting at a
// multiple of `lanes`. This finds which values are the same across a packet and which addresses are
// contiguous and aligned, through the divisions that reshapes leave and the masks of pads.

#ifndef MESHFUSE_CODEGEN_CUDA_PACKETS_H
#define MESHFUSE_CODEGEN_CUDA_PACKETS_H

#include "meshfuse/Codegen/Emit/Analysis.h"
#include "meshfuse/Codegen/Emit/Range.h"

namespace meshfuse::codegen::cuda {

/// How a value changes across a packet.
struct LaneForm {
  /// What each lane adds to the one before; none if the lanes are unrelated. Only an I64 can have a
  /// step other than 0.
  std::optional<int64_t> step;
  /// With a step: a power of two, at most the number of lanes, that divides the first lane.
  int64_t multiple = 1;

  bool isUniform() const { return step == 0; }
};

class PacketAnalysis {
public:
  /// `lanes` is a power of two. `analysis` must outlive this.
  PacketAnalysis(const KernelAnalysis &analysis, int dim, int64_t lanes);

  const KernelAnalysis &analysis;
  const int dim;
  const int64_t lanes;

  /// Unbounded for a node that is not an I64.
  Range rangeOf(NodeId id) const { return ranges[id]; }
  LaneForm formOf(NodeId id) const { return forms[id]; }
  LaneForm formOf(const Affine &address) const;

  /// If one instruction can serve a whole packet's contiguous access, a number of elements that
  /// divides its address. Otherwise 0.
  int64_t alignmentOf(const Affine &address, NodeId mask) const;

private:
  Range findRange(const Node &node) const;
  LaneForm findForm(NodeId id) const;
  LaneForm findIntegerForm(const Node &node) const;
  bool comparesUniformly(const Node &node) const;
  bool isAlignedRamp(NodeId id) const;
  std::optional<int64_t> constantOf(NodeId id) const;

  std::vector<Range> ranges;
  std::vector<LaneForm> forms;
};

/// The mask of a Load, or kNoNode.
inline NodeId maskOf(const Node &load) {
  return load.operands.empty() ? kNoNode : load.operands[0];
}

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_PACKETS_H
