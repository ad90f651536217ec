// A notation for emitting formulas: `1 + x * x` in place of nested calls to a builder.

#ifndef MESHFUSE_CODEGEN_CPU_FORMULA_H
#define MESHFUSE_CODEGEN_CPU_FORMULA_H

#include "VectorMath.h"

#include "meshfuse/Codegen/Opcodes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

namespace meshfuse::codegen::cpu {

/// A value being computed, or a literal, which takes the type and shape of what it meets.
class Formula {
public:
  Formula(VectorMath &math, ElementType type, mlir::Value value)
      : math(&math), type(type), emitted(value) {}
  Formula(double literal) : literal(literal) {}

  mlir::Value value() const { return emitted; }

  Formula apply(Opcode opcode) const { return {*math, type, math->apply(opcode, type, emitted)}; }
  Formula cast(ElementType to) const { return {*math, to, math->cast(emitted, type, to)}; }
  /// The same bits as another type.
  Formula as(ElementType to) const {
    mlir::Type shaped = withLanes(math->registerType(to), lanesOf(emitted));
    return {*math, to, mlir::arith::BitcastOp::create(math->builder(), shaped, emitted)};
  }

  friend Formula operator+(Formula x, Formula y) { return binary(Opcode::Add, x, y); }
  friend Formula operator-(Formula x, Formula y) { return binary(Opcode::Sub, x, y); }
  friend Formula operator*(Formula x, Formula y) { return binary(Opcode::Mul, x, y); }
  friend Formula operator/(Formula x, Formula y) { return binary(Opcode::Div, x, y); }
  friend Formula operator&(Formula x, Formula y) { return binary(Opcode::And, x, y); }
  friend Formula operator|(Formula x, Formula y) { return binary(Opcode::Or, x, y); }
  friend Formula operator^(Formula x, Formula y) { return binary(Opcode::Xor, x, y); }
  friend Formula operator<<(Formula x, Formula y) { return binary(Opcode::ShiftLeft, x, y); }
  friend Formula operator>>(Formula x, Formula y) { return binary(Opcode::ShiftRight, x, y); }
  friend Formula operator<(Formula x, Formula y) { return binary(Opcode::Lt, x, y); }
  friend Formula operator>(Formula x, Formula y) { return y < x; }
  friend Formula operator==(Formula x, Formula y) { return binary(Opcode::Eq, x, y); }

  friend Formula multiplyAdd(Formula x, Formula y, Formula z) {
    return {*x.math, x.type, x.math->multiplyAdd(x.emitted, y.like(x), z.like(x))};
  }
  friend Formula select(Formula condition, Formula x, Formula y) {
    Formula model = x.math ? x : y;
    return {*model.math, model.type,
            model.math->apply(Opcode::Select, model.type,
                              {condition.emitted, x.like(model), y.like(model)})};
  }

private:
  static Formula binary(Opcode opcode, Formula x, Formula y) {
    Formula model = x.math ? x : y;
    return {*model.math, isComparison(opcode) ? ElementType::I1 : model.type,
            model.math->apply(opcode, model.type, {x.like(model), y.like(model)})};
  }

  mlir::Value like(Formula model) const {
    if (math)
      return emitted;
    mlir::Type shaped = model.emitted.getType();
    return isFloat(model.type) ? model.math->real(shaped, literal)
                               : model.math->integer(shaped, static_cast<int64_t>(literal));
  }

  VectorMath *math = nullptr;
  ElementType type = ElementType::F32;
  mlir::Value emitted;
  double literal = 0;
};

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_FORMULA_H
