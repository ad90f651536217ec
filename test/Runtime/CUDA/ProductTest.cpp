// Every form of ProductKernel on cuBLASLt, against a sum written from its definition.

#include "Programs.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

namespace meshfuse::test {
namespace {

using enum ElementType;
using BatchDim = ProductKernel::BatchDim;

/// What the result holds in the gaps that its strides leave.
constexpr double kGap = 9;

/// Eighths, so that products and their sums are exact in f32.
std::function<double(int64_t)> operandValues(int64_t salt) {
  return [salt](int64_t index) { return static_cast<double>((index * salt + 3) % 13 - 6) / 8; };
}

int64_t reach(const ProductKernel &kernel, const ProductKernel::Matrix &matrix, int64_t rows,
              int64_t columns, int64_t BatchDim::*stride) {
  int64_t last = (rows - 1) * matrix.rowStride + (columns - 1) * matrix.columnStride;
  for (const BatchDim &dim : kernel.batch)
    last += (dim.size - 1) * (dim.*stride);
  return last + 1;
}

/// The start of each product of the batch, as strides of a BatchDim.
std::vector<BatchDim> batchOffsets(const ProductKernel &kernel) {
  std::vector<BatchDim> offsets = {{}};
  for (const BatchDim &dim : kernel.batch)
    for (BatchDim base : std::exchange(offsets, {}))
      for (int64_t i = 0; i < dim.size; ++i)
        offsets.push_back({1, base.lhsStride + i * dim.lhsStride,
                           base.rhsStride + i * dim.rhsStride,
                           base.resultStride + i * dim.resultStride});
  return offsets;
}

std::vector<double> expected(const ProductKernel &p, int64_t size) {
  std::vector<double> result(size, kGap);
  for (const BatchDim &at : batchOffsets(p))
    for (int64_t i = 0; i < p.m; ++i)
      for (int64_t j = 0; j < p.n; ++j) {
        double x = p.bias >= 0 ? operandValues(3)(j) : 0;
        for (int64_t l = 0; l < p.k; ++l)
          x += operandValues(5)(at.lhsStride + i * p.lhs.rowStride + l * p.lhs.columnStride) *
               operandValues(7)(at.rhsStride + l * p.rhs.rowStride + j * p.rhs.columnStride);
        if (p.activation == ProductKernel::Activation::GeluTanh)
          x *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
        result[at.resultStride + i * p.result.rowStride + j] = x;
      }
  return result;
}

/// Buffers 0 to 3 are the operands, the bias and the result.
ProductKernel dense(int64_t m, int64_t n, int64_t k) {
  return {.m = m, .n = n, .k = k, .lhs = {0, k, 1}, .rhs = {1, n, 1}, .result = {3, n, 1}};
}

class Products : public testing::Test {
protected:
  Expected<std::vector<double>> run(const ProductKernel &p) {
    ProgramBuilder builder(1);
    std::vector<Array> arrays;
    auto add = [&](ElementType type, int64_t size, const auto &values, Role role = Role::Input) {
      TensorLayout layout = {type, {size}, Sharding::replicated({}, 1)};
      HostTensor tensor = tensorOf(type, {size}, values);
      arrays.push_back(must(Array::distribute(platform, tensor, layout.sharding)));
      return builder.input(layout, role);
    };
    std::vector<BufferId> inputs = {
        add(p.operandType, reach(p, p.lhs, p.m, p.k, &BatchDim::lhsStride), operandValues(5)),
        add(p.operandType, reach(p, p.rhs, p.k, p.n, &BatchDim::rhsStride), operandValues(7)),
        add(p.resultType, p.n, operandValues(3))};
    int64_t size = reach(p, p.result, p.m, p.n, &BatchDim::resultStride);
    builder.product(p, inputs, add(p.resultType, size, [](int64_t) { return kGap; }, Role::State));
    MF_ASSIGN(auto executor, Executor::load(platform, builder.executable));
    MF_ASSIGN(std::vector<Array> results, executor->run(arrays));
    return valuesOf(must(results[0].readShard(0)));
  }

  /// Without GELU there is only the result's one rounding.
  void check(const ProductKernel &p, double tolerance = 0) {
    std::vector<double> got = must(run(p));
    std::vector<double> exact = expected(p, std::ssize(got));
    HostTensor rounded =
        tensorOf(p.resultType, {std::ssize(got)}, [&](auto i) { return exact[i]; });
    EXPECT_THAT(got, testing::Pointwise(testing::DoubleNear(tolerance), valuesOf(rounded)))
        << p.m << "x" << p.n << "x" << p.k << " of " << nameOf(p.operandType);
  }

  Platform platform = cudaPlatform();
};

TEST_F(Products, OfEveryTypeWithAndWithoutABias) {
  for (auto [operands, result] :
       {std::pair{F64, F64}, {F32, F32}, {F16, F16}, {F16, F32}, {BF16, BF16}, {BF16, F32}})
    for (ProductKernel p : {dense(5, 7, 3), dense(8, 16, 32)})
      for (int32_t bias : {-1, 2}) {
        p.operandType = operands;
        p.resultType = result;
        p.bias = bias;
        check(p);
      }
}

TEST_F(Products, WithGelu) {
  for (int32_t bias : {-1, 2}) {
    ProductKernel p = dense(6, 8, 5);
    p.bias = bias;
    p.activation = ProductKernel::Activation::GeluTanh;
    // GPUs have a fast tanh, good to 2^-11.
    check(p, 1e-3);
  }
}

TEST_F(Products, OfTransposedPaddedAndDegenerateMatrices) {
  for (auto [m, n, k] : {std::array{5, 7, 3}, {1, 7, 3}, {5, 1, 3}, {5, 7, 1}, {1, 1, 1}})
    for (int64_t pad : {0, 3})
      for (int transposed = 0; transposed < 4; ++transposed) {
        ProductKernel p = dense(m, n, k);
        p.lhs = transposed & 1 ? decltype(p.lhs){0, 1, m + pad} : decltype(p.lhs){0, k + pad, 1};
        p.rhs = transposed & 2 ? decltype(p.rhs){1, 1, k + pad} : decltype(p.rhs){1, n + pad, 1};
        p.result.rowStride += pad;
        check(p);
      }
}

TEST_F(Products, InBatches) {
  // Dimensions that merge; a shared operand; and three that do not merge, at odd addresses.
  for (const std::vector<BatchDim> &batch :
       {std::vector<BatchDim>{{2, 45, 63, 105}, {1, 0, 0, 0}, {3, 15, 21, 35}},
        {{4, 15, 0, 35}},
        {{2, 15, 0, 35}, {3, 0, 21, 71}, {2, 31, 63, 213}}})
    for (int32_t bias : {-1, 2}) {
      ProductKernel p = dense(5, 7, 3);
      p.batch = batch;
      p.bias = bias;
      check(p);
    }
}

TEST_F(Products, OfInterleavedHeads) {
  ProductKernel p = dense(6, 8, 6);
  p.operandType = p.resultType = BF16;
  p.rhs.rowStride = p.result.rowStride = 3 * 8;
  p.batch = {{2, 3 * 36, 6 * 24, 6 * 24}, {3, 36, 8, 8}};
  check(p);
}

TEST_F(Products, OfIntegersAreRefused) {
  ProductKernel p = dense(2, 2, 2);
  p.operandType = p.resultType = I32;
  EXPECT_THAT(messageOf(run(p)), testing::AllOf(testing::HasSubstr("test.mlir:0:1"),
                                                testing::HasSubstr("cannot multiply i32")));
}

} // namespace
} // namespace meshfuse::test
