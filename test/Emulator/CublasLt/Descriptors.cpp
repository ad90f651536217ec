// cuBLASLt's functions for making, changing and destroying handles and descriptors.

#include "CublasLt/Descriptors.h"

#include <cstring>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace {

template <typename T, typename Opaque>
cublasStatus_t create(const char *name, Opaque **handle, T object) {
  return libraryCall<cublasStatus_t>(name, [&](Machine &) -> Verdict {
    *handle = reinterpret_cast<Opaque *>(descriptors<T>().add(object));
    return {};
  });
}

template <typename T, typename Opaque>
cublasStatus_t destroy(const char *name, Opaque *handle) {
  return libraryCall<cublasStatus_t>(name, [&](Machine &) {
    return descriptors<T>().remove(reinterpret_cast<T *>(handle), CUBLAS_STATUS_INVALID_VALUE);
  });
}

/// The member that holds an attribute; empty for one that is not emulated.
using Field = std::span<std::byte>;

template <typename Value>
Field field(Value &member) {
  return std::as_writable_bytes(std::span(&member, 1));
}

Field find(Operation &operation, cublasLtMatmulDescAttributes_t attribute) {
  switch (attribute) {
  case CUBLASLT_MATMUL_DESC_TRANSA:
    return field(operation.transposeA);
  case CUBLASLT_MATMUL_DESC_TRANSB:
    return field(operation.transposeB);
  case CUBLASLT_MATMUL_DESC_EPILOGUE:
    return field(operation.epilogue);
  case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
    return field(operation.bias);
  default:
    return {};
  }
}

Field find(Layout &layout, cublasLtMatrixLayoutAttribute_t attribute) {
  switch (attribute) {
  case CUBLASLT_MATRIX_LAYOUT_ORDER:
    return field(layout.order);
  case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
    return field(layout.batchCount);
  case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
    return field(layout.batchStride);
  default:
    return {};
  }
}

Field find(Preference &preference, cublasLtMatmulPreferenceAttributes_t attribute) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return field(preference.maxWorkspaceBytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return field(preference.reductionSchemes);
  size_t operand = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  return operand < preference.alignments.size() ? field(preference.alignments[operand]) : Field();
}

template <typename T, typename Opaque, typename Attribute>
cublasStatus_t set(const char *name, Opaque *handle, Attribute attribute, const void *value,
                   size_t bytes) {
  return libraryCall<cublasStatus_t>(name, [&](Machine &) -> Verdict {
    T *object = nullptr;
    MF_TRY(open(handle, object));
    Field member = find(*object, attribute);
    MF_TRY(require(!member.empty(), CUBLAS_STATUS_NOT_SUPPORTED, "attribute ", attribute,
                   " is not emulated"));
    MF_TRY(require(value && bytes == member.size(), CUBLAS_STATUS_INVALID_VALUE, "attribute ",
                   attribute, " takes ", member.size(), " bytes, not ", bytes));
    std::memcpy(member.data(), value, bytes);
    return {};
  });
}

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t status) {
  switch (status) {
  case CUBLAS_STATUS_SUCCESS:
    return "success";
  case CUBLAS_STATUS_NOT_INITIALIZED:
    return "the library was not initialized";
  case CUBLAS_STATUS_INVALID_VALUE:
    return "an unsupported value or parameter was passed to the function";
  case CUBLAS_STATUS_NOT_SUPPORTED:
    return "the requested functionality is not supported";
  default:
    return "the function failed to launch on the GPU";
  }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  return libraryCall<cublasStatus_t>(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext().as(CUBLAS_STATUS_NOT_INITIALIZED));
    MF_TRY(machine.checkOutsideCapture().as(CUBLAS_STATUS_NOT_INITIALIZED));
    *handle = descriptors<cublasLtContext>().add({Machine::currentGpu()});
    return {};
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<cublasLtContext>(__func__, handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  return create(__func__, operation, Operation{computeType, scaleType});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(__func__, operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  return set<Operation>(__func__, operation, attribute, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create(__func__, layout, Layout{type, rows, columns, leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(__func__, layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
  return set<Layout>(__func__, layout, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  return create(__func__, preference, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(__func__, preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
  return set<Preference>(__func__, preference, attribute, value, bytes);
}
