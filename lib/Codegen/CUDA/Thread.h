// Emits the function of one launch, from the point of view of one of its threads.

#ifndef MESHFUSE_CODEGEN_CUDA_THREAD_H
#define MESHFUSE_CODEGEN_CUDA_THREAD_H

#include "Arithmetic.h"
#include "Hardware.h"
#include "Index.h"

#include "meshfuse/Executable/Kernel.h"
#include "meshfuse/Support/Error.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/IR/BuiltinOps.h>

namespace meshfuse::codegen::cuda {

using Values = llvm::SmallVector<mlir::Value>;

/// The launches of one kernel, while they are being emitted.
struct KernelCode {
  mlir::ModuleOp module;
  std::string name;
  size_t bufferCount = 0;
  GeneratedKernel kernel;
  /// The blocks of the largest launch, which may be more than a grid holds.
  int64_t mostBlocks = 0;

  /// Sets aside `bytes` of workspace, and returns their offset.
  int64_t reserveWorkspace(int64_t bytes);
};

/// An array in global or shared memory.
struct Pointer {
  mlir::Value address;
  ElementType type = ElementType::F32;
  /// Nothing writes it during the launch, so loads may take the non-coherent path.
  bool readOnly = false;
};

/// Grids and blocks have one dimension. A "packet" is a scalar or a short vector.
class Thread : public mlir::ImplicitLocOpBuilder {
public:
  /// Adds a launch to `code`, and begins its function, whose name ends with `strategy`. It keeps
  /// to the registers that let `residentBlocks` blocks share a multiprocessor.
  Thread(KernelCode &code, llvm::StringRef strategy, int64_t blocks, int64_t threads,
         int residentBlocks = 1);
  Thread(const Thread &) = delete;

  /// Its place in the block, and the block's in the grid.
  const Index &id() const { return threadIndex; }
  const Index &blockId() const { return blockIndex; }
  int64_t blockSize() const { return threadIndex.largest() + 1; }
  mlir::Value origin(size_t slot);

  // Values.

  mlir::Type typeOf(ElementType type, int64_t lanes = 1);
  mlir::Value real(double value);
  mlir::Value integer(int64_t value, unsigned bits = 32);
  /// One element of a packet. A scalar stands for every lane.
  mlir::Value lane(mlir::Value packet, int64_t lane);
  /// A packet of the given elements.
  mlir::Value pack(llvm::ArrayRef<mlir::Value> lanes);
  /// `packet`, or a scalar repeated, as a packet of `lanes` elements.
  mlir::Value spread(mlir::Value packet, int64_t lanes);
  /// The arithmetic of nodes, which carries half types as i16.
  Arithmetic &math() { return arithmetic; }

  // Memory.

  Pointer buffer(size_t slot, ElementType type, bool readOnly);
  Pointer workspace(int64_t byteOffset, ElementType type);
  /// Sets aside shared memory, aligned for the widest access.
  Pointer allocateShared(ElementType type, int64_t elements);
  /// Waits until the block is done with all its shared memory, and frees it.
  void releaseShared();
  Pointer advance(Pointer pointer, const Index &elements);
  /// Advances by a signed i32 or i64 plus a constant.
  Pointer advance(Pointer pointer, mlir::Value elements, int64_t constant);
  /// Reads `lanes` neighbours. The address is a multiple of `aligned` elements; 0 means `lanes`.
  mlir::Value load(Pointer pointer, int64_t lanes = 1, int64_t aligned = 0);
  void store(Pointer pointer, mlir::Value packet, int64_t aligned = 0);

  // Control flow.

  Condition less(const Index &a, const Index &b);
  Condition both(Condition a, Condition b);
  mlir::Value select(Condition condition, mlir::Value ifTrue, mlir::Value ifFalse);
  void when(Condition condition, llvm::function_ref<void()> body);
  /// What `body` gives where `condition` holds, and `otherwise` elsewhere.
  Values when(Condition condition, const Values &otherwise, llvm::function_ref<Values()> body);
  /// Runs `body` for each step from `begin` up to `end`, and returns the last `state`.
  Values loop(const Index &begin, const Index &end, Values state,
              llvm::function_ref<void(const Index &step, Values &state)> body);

  // Cooperation. Every thread of the block, or of the warp, must take part.

  void barrier();
  /// The packet of the lane that `kind` and `operand` name.
  mlir::Value shuffle(mlir::NVVM::ShflKind kind, mlir::Value packet, const Index &operand);
  /// An i32 with a bit set for each lane of the warp where `condition` holds.
  mlir::Value ballot(mlir::Value condition);

private:
  mlir::Value shuffleScalar(mlir::NVVM::ShflKind kind, mlir::Value scalar, mlir::Value operand);

  KernelCode &code;
  size_t launch;
  Arithmetic arithmetic{*this};
  int64_t sharedBytes = 0;
  mlir::LLVM::LLVMFuncOp function;
  Index threadIndex;
  Index blockIndex;
};

/// The number of elements of a packet.
int64_t widthOf(mlir::Value packet);

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_THREAD_H
