// Flattens groups of dimensions, so that every strategy sees a fixed, small number of them.

#ifndef MESHFUSE_CODEGEN_CUDA_REGROUP_H
#define MESHFUSE_CODEGEN_CUDA_REGROUP_H

#include "meshfuse/Codegen/LoopKernel.h"

namespace meshfuse::codegen::cuda {

struct DimGroup {
  /// The most major first. There may be none.
  std::vector<int> dims;
  bool inner = false;
};

/// `kernel` with one dimension for each group; a dimension in no group stays at 0. An address that
/// is dense over a group needs no division. The others get Div and Rem nodes as terms.
LoopKernel regroup(const LoopKernel &kernel, const std::vector<DimGroup> &groups);

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_REGROUP_H
