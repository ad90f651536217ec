// Facts about a LoopKernel's opcodes and types on which its makers and its readers must agree.

#ifndef MESHFUSE_CODEGEN_OPCODES_H
#define MESHFUSE_CODEGEN_OPCODES_H

#include "meshfuse/Codegen/LoopKernel.h"

namespace meshfuse::codegen {

/// Whether `opcode` is Eq, Ne, Lt or Le.
constexpr bool isComparison(Opcode opcode) { return opcode >= Opcode::Eq && opcode <= Opcode::Le; }

/// The opcode that gives the `reduction` of two values of `type`.
constexpr Opcode getCombiningOpcode(Reduction reduction, ElementType type) {
  if (type == ElementType::I1)
    return reduction == Reduction::Sum || reduction == Reduction::Max ? Opcode::Or : Opcode::And;
  if (reduction == Reduction::Sum || reduction == Reduction::Prod)
    return reduction == Reduction::Sum ? Opcode::Add : Opcode::Mul;
  return reduction == Reduction::Max ? Opcode::Max : Opcode::Min;
}

/// The type that computes with values of `type`: F32 for half types, and otherwise `type` itself.
inline ElementType computeType(ElementType type) { return isHalf(type) ? ElementType::F32 : type; }

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_OPCODES_H
