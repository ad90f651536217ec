// The first half of propagation: which mesh and axes each value gets. Units are left at 1.

#ifndef MESHFUSE_LIB_TRANSFORMS_SHARDING_AXISSOLVER_H
#define MESHFUSE_LIB_TRANSFORMS_SHARDING_AXISSOLVER_H

#include "meshfuse/Dialect/Types.h"

namespace meshfuse {

/// What a caller gives to a function and wants from it. Where it says nothing, the function
/// chooses.
struct Boundary {
  std::vector<std::optional<Sharding>> arguments;
  std::vector<std::optional<Sharding>> results;

  bool operator==(const Boundary &) const = default;
};

/// The shardings of one function within one boundary.
struct Solution {
  mlir::func::FuncOp function;
  Boundary boundary;

  llvm::SmallVector<Sharding, 2> arguments;
  llvm::SmallVector<Sharding, 1> results;
  llvm::DenseMap<mlir::Value, Sharding> values;
  llvm::DenseMap<mlir::Operation *, const Solution *> callees;
  /// In bytes moved, callees included.
  double cost = 0;
  /// Whether any sharding reached the function. If none did, it is simply replicated.
  bool isGuided = false;
};

class AxisSolver {
public:
  AxisSolver(mlir::ModuleOp module, MeshTable &meshes) : symbols(module), meshes(meshes) {}

  /// Solves each function once for each boundary. Solutions live as long as the solver.
  const Solution &solve(llvm::StringRef function, const Boundary &boundary);

private:
  mlir::SymbolTable symbols;
  MeshTable &meshes;
  llvm::DenseMap<mlir::Operation *, std::vector<std::unique_ptr<Solution>>> solutions;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_SHARDING_AXISSOLVER_H
