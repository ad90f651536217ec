// Finds the values that are known once the weights are bound.

#ifndef MESHFUSE_LIB_TRANSFORMS_PROGRAM_WEIGHTANALYSIS_H
#define MESHFUSE_LIB_TRANSFORMS_PROGRAM_WEIGHTANALYSIS_H

#include "meshfuse/Dialect/Ops.h"

namespace meshfuse {

class WeightAnalysis {
public:
  /// What a value depends on, in rising order.
  enum class Source : uint8_t { Nothing, Weights, Inputs };

  /// An argument of a callee depends on whatever it does at any call.
  explicit WeightAnalysis(mlir::ModuleOp module);

  bool dependsOnlyOnWeights(mlir::Value value) const { return get(value) == Source::Weights; }
  Source get(mlir::Value value) const { return sources.lookup_or(value, Source::Inputs); }

  /// Extends the analysis to the results of an op that is new or has new operands.
  void update(mlir::Operation *op);

private:
  bool runsHostCode(mlir::Operation *op) const;

  /// The functions that reach a custom call.
  llvm::DenseSet<llvm::StringRef> callersOfHost;
  llvm::DenseMap<mlir::Value, Source> sources;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_PROGRAM_WEIGHTANALYSIS_H
