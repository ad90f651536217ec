// The one loop whose speed matters to the interpreter.

#ifndef MESHFUSE_LIB_REFERENCE_MATRIXPRODUCT_H
#define MESHFUSE_LIB_REFERENCE_MATRIXPRODUCT_H

#include "meshfuse/Reference/Tensor.h"

namespace meshfuse::reference {

/// `result[b, m, n] += lhs[b, m, k] * rhs[b, k, n]` on three tensors of rank 3, not yet narrowed.
void addMatrixProducts(const Tensor &lhs, const Tensor &rhs, Tensor &result);

} // namespace meshfuse::reference

#endif // MESHFUSE_LIB_REFERENCE_MATRIXPRODUCT_H
