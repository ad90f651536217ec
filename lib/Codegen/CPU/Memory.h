// Loads and stores of scalars and vectors. None touches an element that it was not asked for.

#ifndef MESHFUSE_CODEGEN_CPU_MEMORY_H
#define MESHFUSE_CODEGEN_CPU_MEMORY_H

#include "ControlFlow.h"

#include "meshfuse/Codegen/Emit/NodeEmitter.h"

namespace meshfuse::codegen::cpu {

constexpr int64_t kCacheLineBytes = 64;

/// Lane `i`, below `count`, is the element at `pointer + i * stride + offsets[i]`.
struct Access {
  mlir::Value pointer;
  ElementType type = ElementType::F32;
  int64_t stride = 0;
  /// An i64 vector, or null.
  mlir::Value offsets;
  /// Of the value: a power of two, or kScalar.
  int64_t lanes = kScalar;
  int64_t count = 1;

  bool isContiguous() const { return stride == 1 && !offsets; }
  bool isUniform() const { return lanes == kScalar || (stride == 0 && !offsets); }
};

/// A mask is an i1 scalar or vector, or null for none.
class Memory {
public:
  explicit Memory(NodeEmitter &emitter) : emitter(emitter), b(emitter.builder()) {}

  /// An array on the stack that starts a cache line. It belongs in a function's entry block.
  mlir::Value allocate(ElementType type, int64_t elements);
  /// The first `count` pointers of a launch's table of buffers.
  Values loadBuffers(mlir::Value table, int64_t count);

  /// `pointer` moved by an i64 number of elements, or by each of a vector of them.
  mlir::Value advance(mlir::Value pointer, ElementType type, mlir::Value elements);
  mlir::Value advance(mlir::Value pointer, ElementType type, int64_t elements);

  /// A scalar if neither the address nor the mask differs between lanes. Lanes from `count` on
  /// repeat the last one before them, so whatever is computed from them is as safe as for it.
  mlir::Value load(const Access &access, mlir::Value mask = {});
  /// Where lanes have the same address, the last one wins.
  void store(const Access &access, mlir::Value value, mlir::Value mask = {});

  /// A contiguous store that bypasses the caches if its address and size are multiples of
  /// `alignment`, which spares reading its lines first. With less than a line, the next store must
  /// go on where it ends. Other threads see it only after a `fence`.
  void stream(const Access &access, mlir::Value value, int64_t alignment);
  void fence();

  /// Asks for the cache lines of a contiguous access, which may be out of bounds.
  void prefetch(const Access &access);

private:
  mlir::Value loadScalar(mlir::Value pointer, ElementType type);
  mlir::Value loadLanes(const Access &access, mlir::Value mask);
  void storeLanes(const Access &access, mlir::Value value, mlir::Value mask);
  mlir::Value lanePointers(const Access &access);

  NodeEmitter &emitter;
  mlir::ImplicitLocOpBuilder &b;
};

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_MEMORY_H
