// How the dimensions of ops lie in a group's space. Grouping.cpp decides which ops join it.

#ifndef MESHFUSE_LIB_TRANSFORMS_FUSION_SPACES_H
#define MESHFUSE_LIB_TRANSFORMS_FUSION_SPACES_H

#include "Fusion/OpenGroup.h"

namespace meshfuse::fusion {

/// One mapper serves all the groups of a function, and numbers their irregular accesses.
class SpaceMapper {
public:
  explicit SpaceMapper(MeshTable &meshes) : meshes(meshes) {}

  /// Gives a new group the mesh and the dimensions of `result`, and returns the map of that.
  SpaceMap spanSpace(OpenGroup &group, mlir::Value result);

  /// The dimensions that `op` reduces, as its first operand has them.
  llvm::SmallVector<SpaceDim> getReducedDims(mlir::Operation *op);

  /// Whether `op`, needed at `map`, reduces the rows of `group`, or can give it rows.
  bool reducesRows(const OpenGroup &group, mlir::Operation *op, const SpaceMap &map);

  /// Where `group` needs `operand`, if it needs the operand's op, which has `rule`, at `access`.
  Access follow(const OpenGroup &group, mlir::OpOperand &operand, const ShardingRule &rule,
                const Access &access);

private:
  SpaceDim getDim(mlir::Value value, size_t dim);
  Access followRule(const OpenGroup &group, mlir::OpOperand &operand, const ShardingRule &rule,
                    const Access &access);

  MeshTable &meshes;
  unsigned irregularCount = 0;
};

} // namespace meshfuse::fusion

#endif // MESHFUSE_LIB_TRANSFORMS_FUSION_SPACES_H
