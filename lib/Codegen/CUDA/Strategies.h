// The ways in which a kernel is spread over a GPU. Each adds its launches to `code`.

#ifndef MESHFUSE_CODEGEN_CUDA_STRATEGIES_H
#define MESHFUSE_CODEGEN_CUDA_STRATEGIES_H

#include "Thread.h"

#include "meshfuse/Codegen/LoopKernel.h"

namespace meshfuse::codegen::cuda {

/// Chooses among the strategies below, by the kernel's nodes and addresses.
void emitLoopKernel(KernelCode &code, const LoopKernel &kernel);

/// For one dimension of independent points.
void emitElementwise(KernelCode &code, const LoopKernel &kernel);

/// The dimensions of a kernel of independent points whose stores are contiguous along one
/// dimension, and some of whose loads along another.
enum TransposeDim : uint8_t { kBatchDim, kLoadDim, kStoreDim };
void emitTranspose(KernelCode &code, const LoopKernel &kernel);

/// The dimensions of a kernel with rows: all the outer ones, and all the inner ones.
enum RowDim : uint8_t { kRowDim, kColumnDim };
/// For a kernel with a Reduce or a Scan. Neighbouring threads go along `minor`.
void emitRows(KernelCode &code, const LoopKernel &kernel, RowDim minor);
/// For an ordered kernel.
void emitScatter(KernelCode &code, const LoopKernel &kernel);

void emitAttention(KernelCode &code, const AttentionKernel &kernel);

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_STRATEGIES_H
