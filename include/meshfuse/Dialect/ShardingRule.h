// How an op's dimensions relate, as data. Propagation, reshard insertion and fusion all read it.
//
// A factor is a loop of the op, like a letter of an einsum. Splitting a factor splits every
// dimension that has it, and the op then runs on shards unchanged. "mk,kn->mn" has
//
//   factors   m parallel, k reduced by sum, n parallel
//   operands  [m, k], [k, n]          results  [m, n]
//
// and a reshape of 768 into 12x64 has one factor of size 12: the first dimension is that factor at
// scale 64, so it splits in units of 64, and the dimension of size 64 must stay whole.

#ifndef MESHFUSE_DIALECT_SHARDINGRULE_H
#define MESHFUSE_DIALECT_SHARDINGRULE_H

#include "meshfuse/Layout/ElementType.h"

#include "mlir/IR/Operation.h"

namespace meshfuse {

struct Factor {
  enum class Kind : uint8_t {
    Parallel,
    /// No result has it. Splitting it makes the results partial.
    Reduced,
    /// Its dimensions share their axes, but not their sizes or units. Splitting it needs
    /// communication, which the op's `distribute` builds.
    Exchanged,
  };

  int64_t size = 0;
  Kind kind = Kind::Parallel;
  Reduction reduction = Reduction::Sum;
  /// For each element, all shards of this reduced factor but one give the identity.
  bool selects = false;
};

/// One dimension: `scale` elements for each index of `factor`.
struct DimRule {
  /// The factor of a dimension that cannot be split.
  static constexpr int kWhole = -1;

  int factor = kWhole;
  int64_t scale = 1;

  bool isWhole() const { return factor == kWhole; }
};

using TensorRule = llvm::SmallVector<DimRule, 4>;

/// The op commutes with a pending `reduction` that all of `operands` carry, and no other operand.
struct Commutation {
  Reduction reduction = Reduction::Sum;
  llvm::SmallVector<unsigned, 2> operands;
};

struct ShardingRule {
  llvm::SmallVector<Factor, 4> factors;
  llvm::SmallVector<TensorRule, 2> operands;
  llvm::SmallVector<TensorRule, 1> results;
  /// Any other partial operand is reduced first.
  llvm::SmallVector<Commutation, 1> commutations;
  /// An operand that the op adds into, so that it must be partial as the results are.
  std::optional<unsigned> accumulator;

  /// The rule of `op` in which every dimension is whole: the start of most others.
  static ShardingRule whole(mlir::Operation *op);
  /// A parallel factor for each dimension of the result, which operands of that rank share. The op
  /// commutes with each of `passes`, when all operands carry it.
  static ShardingRule elementwise(mlir::Operation *op, llvm::ArrayRef<Reduction> passes = {});
  /// The rule that `equation` spells, as `mf.custom_call` describes it. Emits an error at `op` if
  /// the equation does not fit the op's types.
  static mlir::FailureOr<ShardingRule> fromEquation(mlir::Operation *op, llvm::StringRef equation);

  DimRule addFactor(int64_t size, Factor::Kind kind = Factor::Kind::Parallel,
                    Reduction reduction = Reduction::Sum);
  /// Records that the op commutes with every reduction, when all operands carry it.
  void commuteWithAll();
};

/// How an op takes part in a kernel.
enum class FusionKind : uint8_t {
  /// Leaves each device's bytes as they are, so outside a kernel it needs none.
  View,
  /// Index arithmetic alone, which every kernel that uses it repeats.
  Indexing,
  /// Cheap enough to repeat for each element of a broadcast.
  Elementwise,
  CostlyElementwise,
  Reduce,
  Scan,
  Scatter,
  Product,
  /// Fuses with nothing.
  Alone,
};

} // namespace meshfuse

#endif // MESHFUSE_DIALECT_SHARDINGRULE_H
