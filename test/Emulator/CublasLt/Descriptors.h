// What cuBLASLt's opaque handles stand for.

#ifndef MESHFUSE_TEST_EMULATOR_CUBLASLT_DESCRIPTORS_H
#define MESHFUSE_TEST_EMULATOR_CUBLASLT_DESCRIPTORS_H

#include "Driver/Machine.h"

#include <cublasLt.h>

struct cublasLtContext {
  int gpu = 0;
};

namespace meshfuse::emulator {

/// The members have the types, and the defaults, that the header gives their attributes.
struct Operation {
  cublasComputeType_t computeType;
  cudaDataType_t scaleType;
  int32_t transposeA = CUBLAS_OP_N;
  int32_t transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint64_t bias = 0;
};

struct Layout {
  cudaDataType_t type;
  uint64_t rows;
  uint64_t columns;
  int64_t leading;
  int32_t order = CUBLASLT_ORDER_COL;
  int32_t batchCount = 1;
  int64_t batchStride = 0;

  bool operator==(const Layout &) const = default;
};

struct Preference {
  uint64_t maxWorkspaceBytes = 0;
  uint32_t reductionSchemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

template <typename T>
Handles<T> &descriptors() {
  static auto &all = *new Handles<T>;
  return all;
}

/// Sets `object` to what a live `handle` stands for.
template <typename T, typename Opaque>
Verdict open(Opaque *handle, T *&object) {
  object = reinterpret_cast<T *>(handle);
  return descriptors<T>().check(object, CUBLAS_STATUS_INVALID_VALUE);
}

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_CUBLASLT_DESCRIPTORS_H
