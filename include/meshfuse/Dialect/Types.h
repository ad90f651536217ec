// Between MLIR's types and the plain values of the Layout layer.

#ifndef MESHFUSE_DIALECT_TYPES_H
#define MESHFUSE_DIALECT_TYPES_H

#include "meshfuse/Dialect/Ops.h"

namespace meshfuse {

/// None if `type` is not one of the dialect's element types.
std::optional<ElementType> toElementType(mlir::Type type);
inline Reduction toReduction(Combiner combiner) { return static_cast<Reduction>(combiner); }
inline Combiner toCombiner(Reduction reduction) { return static_cast<Combiner>(reduction); }

inline mlir::RankedTensorType tensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) { return tensorType(value).getShape(); }
ElementType elementTypeOf(mlir::Value value);

/// Null if `type` has no sharding.
ShardingAttr getShardingAttr(mlir::Type type);
/// `type` with `sharding`, or with none if that is null.
mlir::RankedTensorType withSharding(mlir::Type type, ShardingAttr sharding);
/// Whether two tensor types are equal but for their shardings.
bool isSameTensor(mlir::Type a, mlir::Type b);
/// f32 for half types, otherwise `element` itself.
mlir::Type getAccumulationType(mlir::Type element);
/// The element that `reduction` of nothing gives.
mlir::TypedAttr getIdentity(Reduction reduction, mlir::Type element);

/// The meshes of a module, and the shardings that name them.
class MeshTable {
public:
  explicit MeshTable(mlir::ModuleOp module);

  /// Says which mesh or axis is unknown.
  Expected<Sharding> resolve(ShardingAttr attr) const;

  /// These take the sharded types of a verified program. References live as long as the table.
  const Sharding &getSharding(ShardingAttr attr);
  const TensorLayout &getLayout(mlir::Type type);
  const TensorLayout &getLayout(mlir::Value value) { return getLayout(value.getType()); }
  /// What result `index` of `op` exchanges.
  Exchange getExchange(CommunicationOpInterface op, unsigned index);

  /// Names the first of the module's meshes that equals `sharding.mesh`.
  ShardingAttr getAttr(const Sharding &sharding) const;
  mlir::RankedTensorType getType(mlir::Type type, const Sharding &sharding) const {
    return withSharding(type, getAttr(sharding));
  }

  /// In the module's order. Equal meshes are the same object, so comparing them is quick.
  const std::vector<std::pair<mlir::StringAttr, Mesh>> &getMeshes() const { return meshes; }

private:
  std::vector<std::pair<mlir::StringAttr, Mesh>> meshes;
  llvm::DenseMap<mlir::Attribute, std::unique_ptr<Sharding>> shardings;
  llvm::DenseMap<mlir::Type, std::unique_ptr<TensorLayout>> layouts;
};

} // namespace meshfuse

#endif // MESHFUSE_DIALECT_TYPES_H
