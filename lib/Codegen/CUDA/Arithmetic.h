// The arithmetic of nodes on NVIDIA GPUs: native half conversions, the special function unit where
// it is accurate enough, and libdevice for the rest.

#ifndef MESHFUSE_CODEGEN_CUDA_ARITHMETIC_H
#define MESHFUSE_CODEGEN_CUDA_ARITHMETIC_H

#include "meshfuse/Codegen/Emit/NodeEmitter.h"

namespace meshfuse::codegen::cuda {

/// The names of libdevice's functions begin with this.
constexpr llvm::StringLiteral kLibdevicePrefix = "__nv_";

class Arithmetic : public NodeEmitter {
public:
  explicit Arithmetic(mlir::ImplicitLocOpBuilder &builder)
      : NodeEmitter(
            builder,
            {.mathPrefix = kLibdevicePrefix.str(), .convertsF16 = true, .convertsBF16 = true}) {}

  /// `emit`, with the quicker forms that a vector of operands allows. The results are the same.
  mlir::Value emitPacket(const LoopKernel &kernel, NodeId id, mlir::ValueRange operands);
  /// Applies a function of scalars to a scalar, or to each lane of a vector.
  mlir::Value mapLanes(mlir::Value packet, llvm::function_ref<mlir::Value(mlir::Value)> function);
  /// Applies an LLVM intrinsic from f32 to f32 to each lane.
  mlir::Value intrinsic(llvm::StringRef name, mlir::Value packet);

protected:
  mlir::Value applyFloat(Opcode opcode, ElementType type, mlir::ValueRange operands) override;

private:
  mlir::Value widenPairs(mlir::Value halves);
  mlir::Value divideByScalar(mlir::Value dividends, mlir::Value divisor);
  mlir::Value quickSigmoid(mlir::Value x);
};

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_ARITHMETIC_H
