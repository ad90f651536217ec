// The functions of NCCL that meshfuse calls, loaded at run time. Their signatures are fixed for all
// of NCCL 2; the newest of them, ncclCommSplit, came with 2.18.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_NCCL_H
#define MESHFUSE_LIB_RUNTIME_CUDA_NCCL_H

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

#endif // MESHFUSE_LIB_RUNTIME_CUDA_NCCL_H
