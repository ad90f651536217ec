// What placement and the sharding passes share to keep ops on the meshes of their stages.

#ifndef MESHFUSE_LIB_TRANSFORMS_TRAINING_STAGES_STAGES_H
#define MESHFUSE_LIB_TRANSFORMS_TRAINING_STAGES_STAGES_H

#include "meshfuse/Dialect/Types.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace meshfuse {

/// The mesh of each stage of a verified program.
class StageMeshes {
public:
  StageMeshes(mlir::ModuleOp module, const MeshTable &table);

  int64_t size() const { return std::ssize(meshes); }
  /// By stage. Empty if the program lists no stages.
  llvm::ArrayRef<const Mesh *> getMeshes() const { return meshes; }
  /// Null if `op` has no stage. Stages with equal meshes give the same address.
  const Mesh *findMesh(mlir::Operation *op) const;
  /// The first stage, from `first` on, that runs on `mesh`.
  std::optional<int64_t> findStage(const Mesh &mesh, int64_t first) const;

private:
  llvm::SmallVector<const Mesh *> meshes;
};

/// What `sharding` suggests on `mesh`. On another mesh than its own, the axes of the same names
/// split the same dimensions, and nothing is partial.
Sharding carryTo(const Sharding &sharding, const Mesh &mesh);

/// Whether making the result of `op` again takes no longer than receiving it.
bool isCheapToRepeat(mlir::Operation *op);

/// Moves `op` to the first stage that uses it. With `copies`, each other such stage gets a copy.
/// Returns false, and changes nothing, if no user has a stage.
bool moveToUsers(mlir::Operation *op, bool copies);

/// Gives each stage its own broadcasts, and its own copy of what is cheaply made from nothing,
/// which rewrites may have merged. Drops the attributes that have kept CSE from merging the rest.
void separateStages(mlir::func::FuncOp function);

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_TRAINING_STAGES_STAGES_H
