// The functions of cuBLASLt that meshfuse calls, loaded at run time. The library's name carries the
// major version of the header, which fixes their signatures.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_CUBLASLT_H
#define MESHFUSE_LIB_RUNTIME_CUDA_CUBLASLT_H

#include "CUDA/Driver.h"

#include <cublasLt.h>

// clang-format off
/// `X(member, function)` for each function of libcublasLt.
#define MF_CUBLASLT_FUNCTIONS(X)                                                                   \
  X(create,                 cublasLtCreate)                                                        \
  X(destroy,                cublasLtDestroy)                                                       \
  X(getStatusString,        cublasLtGetStatusString)                                               \
  X(descCreate,             cublasLtMatmulDescCreate)                                              \
  X(descDestroy,            cublasLtMatmulDescDestroy)                                             \
  X(descSetAttribute,       cublasLtMatmulDescSetAttribute)                                        \
  X(layoutCreate,           cublasLtMatrixLayoutCreate)                                            \
  X(layoutDestroy,          cublasLtMatrixLayoutDestroy)                                           \
  X(layoutSetAttribute,     cublasLtMatrixLayoutSetAttribute)                                      \
  X(preferenceCreate,       cublasLtMatmulPreferenceCreate)                                        \
  X(preferenceDestroy,      cublasLtMatmulPreferenceDestroy)                                       \
  X(preferenceSetAttribute, cublasLtMatmulPreferenceSetAttribute)                                  \
  X(getHeuristic,           cublasLtMatmulAlgoGetHeuristic)                                        \
  X(matmul,                 cublasLtMatmul)
// clang-format on

namespace meshfuse::runtime::cuda {

struct CublasLt {
  static Expected<CublasLt> load(const Driver &driver);

  /// An error that says `action` failed, and why, unless `status` is a success.
  Status check(cublasStatus_t status, std::string_view action) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is the name being declared.
#define MF_DECLARE(member, function) decltype(function) *member = nullptr;
  MF_CUBLASLT_FUNCTIONS(MF_DECLARE)
#undef MF_DECLARE
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_CUBLASLT_H
