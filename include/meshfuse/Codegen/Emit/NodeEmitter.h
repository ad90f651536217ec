// Emits the arithmetic of a LoopKernel's nodes, on scalars or on vectors of any width.
//
// A value of a half type is carried as its 16 bits in an i16, so that moving or selecting one
// never makes a target convert it. An I1 is an i1, and an i8 in memory.

#ifndef MESHFUSE_CODEGEN_EMIT_NODEEMITTER_H
#define MESHFUSE_CODEGEN_EMIT_NODEEMITTER_H

#include "meshfuse/Codegen/LoopKernel.h"

#include <mlir/IR/Builders.h>

#include <string>

namespace meshfuse::codegen {

/// As a number of lanes: not a vector. One lane is a vector.
constexpr int64_t kScalar = 0;

/// The lanes of a vector, or kScalar.
int64_t lanesOf(mlir::Value value);
/// A vector of `element`, or `element` itself for kScalar.
mlir::Type withLanes(mlir::Type element, int64_t lanes);

/// What differs between targets.
struct ArithmeticOptions {
  /// Goes before the C library's name for a function: "__nv_" gives `__nv_expf`.
  std::string mathPrefix;
  /// Whether the target converts between F32 and the type. If not, integer arithmetic does.
  bool convertsF16 = false;
  bool convertsBF16 = false;
};

/// Where scalars and vectors meet as operands, the scalars are broadcast.
class NodeEmitter {
public:
  NodeEmitter(mlir::ImplicitLocOpBuilder &builder, ArithmeticOptions options)
      : b(builder), options(std::move(options)) {}
  virtual ~NodeEmitter() = default;

  mlir::ImplicitLocOpBuilder &builder() const { return b; }

  /// The type of one value in registers, and in memory.
  mlir::Type registerType(ElementType type) const;
  mlir::Type memoryType(ElementType type) const;
  mlir::Value fromMemory(mlir::Value stored, ElementType type);
  mlir::Value toMemory(mlir::Value value, ElementType type);

  /// Constants of an MLIR scalar or vector type.
  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value real(mlir::Type type, double value);
  /// `value` itself if it is a vector or `lanes` is kScalar.
  mlir::Value broadcast(mlir::Value value, int64_t lanes);

  /// The value of `kernel.nodes[id]`, given those of its operands. A Constant is a scalar. Not for
  /// Origin, Index, Load, Reduce or Scan, which depend on the strategy.
  mlir::Value emit(const LoopKernel &kernel, NodeId id, mlir::ValueRange operands);
  /// Any opcode from Select on. `type` is that of the last operand.
  mlir::Value apply(Opcode opcode, ElementType type, mlir::ValueRange operands);
  mlir::Value cast(mlir::Value value, ElementType from, ElementType to);

  mlir::Value identity(Reduction reduction, ElementType type, int64_t lanes = kScalar);
  mlir::Value combine(Reduction reduction, ElementType type, mlir::Value lhs, mlir::Value rhs);
  /// What a Store with `accumulate` writes over `old`.
  mlir::Value accumulate(ElementType type, mlir::Value old, mlir::Value value);

  /// Calls a pure function, which is declared on first use, once for each lane. The result has
  /// the type of the first operand.
  mlir::Value callPerLane(const std::string &name, mlir::ValueRange operands);

protected:
  /// An opcode from Eq on, for F32 or F64 operands of one shape. A target overrides it where it
  /// has something faster than the C library or than LLVM's expansion.
  virtual mlir::Value applyFloat(Opcode opcode, ElementType type, mlir::ValueRange operands);

  mlir::ImplicitLocOpBuilder &b;

private:
  mlir::Value constant(ElementType type, int64_t bits);
  mlir::Value applyInteger(Opcode opcode, mlir::ValueRange operands);
  mlir::Value sigmoid(ElementType type, mlir::Value x);
  mlir::Value widenHalf(mlir::Value bits, ElementType type);
  mlir::Value narrowToHalf(mlir::Value single, ElementType type);
  mlir::Value roundToOdd(mlir::Value value, ElementType from);
  mlir::Value saturate(mlir::Value value, mlir::Type target);

  ArithmeticOptions options;
};

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_EMIT_NODEEMITTER_H
