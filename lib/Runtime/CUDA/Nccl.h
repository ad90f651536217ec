// The functions of NCCL that meshfuse calls, loaded at run time. Their signatures are fixed for all
// of NCCL 2.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_NCCL_H
#define MESHFUSE_LIB_RUNTIME_CUDA_NCCL_H

#include "meshfuse/Support/Error.h"

#include <nccl.h>

// clang-format off
/// `X(member, function)` for each function of libnccl.so.2.
#define MF_NCCL_FUNCTIONS(X)                                                                       \
  X(getVersion,         ncclGetVersion)                                                            \
  X(getErrorString,     ncclGetErrorString)                                                        \
  X(getLastError,       ncclGetLastError)                                                          \
  X(getUniqueId,        ncclGetUniqueId)                                                           \
  X(commInitRankConfig, ncclCommInitRankConfig)                                                    \
  X(commSplit,          ncclCommSplit)                                                             \
  X(commGetAsyncError,  ncclCommGetAsyncError)                                                     \
  X(commFinalize,       ncclCommFinalize)                                                          \
  X(commDestroy,        ncclCommDestroy)                                                           \
  X(commAbort,          ncclCommAbort)                                                             \
  X(groupStart,         ncclGroupStart)                                                            \
  X(groupEnd,           ncclGroupEnd)                                                              \
  X(allReduce,          ncclAllReduce)                                                             \
  X(allGather,          ncclAllGather)                                                             \
  X(reduceScatter,      ncclReduceScatter)                                                         \
  X(broadcast,          ncclBroadcast)                                                             \
  X(reduce,             ncclReduce)                                                                \
  X(send,               ncclSend)                                                                  \
  X(recv,               ncclRecv)
// clang-format on

namespace meshfuse::runtime::cuda {

struct Nccl {
  static Expected<Nccl> load();

  /// An error that says `action` failed, and why, unless `result` is a success or in progress.
  Status check(ncclResult_t result, std::string_view action) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is the name being declared.
#define MF_DECLARE(member, function) decltype(function) *member = nullptr;
  MF_NCCL_FUNCTIONS(MF_DECLARE)
#undef MF_DECLARE
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_NCCL_H
