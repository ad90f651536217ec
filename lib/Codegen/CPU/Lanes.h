// Moving values between the lanes of vectors.

#ifndef MESHFUSE_CODEGEN_CPU_LANES_H
#define MESHFUSE_CODEGEN_CPU_LANES_H

#include "ControlFlow.h"

#include "meshfuse/Codegen/Emit/NodeEmitter.h"

namespace meshfuse::codegen::cpu {

/// A vector of `lanes` lanes. Lane `i` is lane `source(i)` of `first` followed by `second`.
mlir::Value shuffle(mlir::ImplicitLocOpBuilder &b, mlir::Value first, mlir::Value second,
                    int64_t lanes, llvm::function_ref<int64_t(int64_t)> source);

/// The first `count` lanes of `vector`, with the last of them repeated up to `lanes`.
mlir::Value resize(mlir::ImplicitLocOpBuilder &b, mlir::Value vector, int64_t count, int64_t lanes);

/// The i64 vector 0, `stride`, 2 `stride`, ... of `count` lanes, resized to `lanes`.
mlir::Value laneOffsets(mlir::ImplicitLocOpBuilder &b, int64_t stride, int64_t count,
                        int64_t lanes);

/// Vectors of one type, end to end. Their number is a power of two.
mlir::Value join(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<mlir::Value> vectors);

/// Transposes each of the square matrices that lie side by side in `rows`. Their side is a power
/// of two.
Values transpose(mlir::ImplicitLocOpBuilder &b, Values rows);

/// Whether an i1 vector holds in some lane, and in all.
mlir::Value anyLane(mlir::ImplicitLocOpBuilder &b, mlir::Value mask);
mlir::Value allLanes(mlir::ImplicitLocOpBuilder &b, mlir::Value mask);

/// The reduction of all lanes, and of the lanes up to each. Their number is a power of two.
mlir::Value reduceLanes(NodeEmitter &emitter, Reduction reduction, ElementType type,
                        mlir::Value vector);
mlir::Value scanLanes(NodeEmitter &emitter, Reduction reduction, ElementType type,
                      mlir::Value vector);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_LANES_H
