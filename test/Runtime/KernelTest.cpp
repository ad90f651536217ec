// Generated code and library products on CPU devices.

#include "Builder.h"

#include "meshfuse/Support/File.h"

#include <cmath>
#include <filesystem>

namespace meshfuse::testing {
namespace {

using ::testing::HasSubstr;
using enum ElementType;

constexpr int64_t kShardSize = 70'001;

Builder sampleProgram(const std::string &codePath, const std::string &lastSymbol = "sampleAdd") {
  Builder builder(2);
  MappedFile code = must(MappedFile::open(codePath));
  builder.executable.code.assign(code.bytes().begin(), code.bytes().end());
  Sharding rows = shard(grid({2}), {"a"});
  GeneratedKernel kernel{
      {{"sampleIndex", kShardSize}, {lastSymbol, kShardSize}}, kShardSize * 4, 1};
  builder.compute({{}, kernel}, {}, builder.tensor(Role::State, {F32, {2 * kShardSize}, rows}),
                  {{rows.mesh, rows.dims[0], 2 * kShardSize}});
  return builder;
}

void expectFactor(Executor &executor, double factor) {
  Array state = arrayOf(executor.platform(), executor.executable().tensors[0].layout,
                        Numbers(2 * kShardSize));
  must(executor.run({{state}}));
  Numbers want = counting(2 * kShardSize);
  for (double &number : want)
    number *= factor;
  EXPECT_EQ(numbersOf(must(state.assemble())), want);
}

TEST(GeneratedCode, DoesEachWorkItemOnce) {
  for (int threads : {1, 4})
    expectFactor(*sampleProgram(SAMPLE_KERNELS_2).load(cpuPlatform({.threadsPerDevice = threads})),
                 2);
}

TEST(GeneratedCode, IsNotMistakenForCodeThatWasLoadedBefore) {
  // The samples cannot be unloaded, so each outlives the descriptor that the next one gets.
  Platform platform = cpuPlatform();
  expectFactor(*sampleProgram(SAMPLE_KERNELS_2).load(platform), 2);
  expectFactor(*sampleProgram(SAMPLE_KERNELS_3).load(platform), 3);
}

TEST(GeneratedCode, IsCheckedAtLoad) {
  Executable executable = sampleProgram(SAMPLE_KERNELS_2, "absent").executable;
  EXPECT_EQ(errorOf(Executor::load(cpuPlatform(), executable)),
            "kernel 0: the program's code has no function absent");
  executable.code.assign(100, std::byte{7});
  EXPECT_THAT(errorOf(Executor::load(cpuPlatform(), executable)),
              HasSubstr("cannot load the program's code"));
}

/// The right operand does not vary along the outer of two batch dimensions. Rows are padded.
ProductKernel productOf(int64_t m, int64_t n, int64_t k, int64_t batch, int transposed, bool bias) {
  auto matrix = [](uint32_t buffer, int64_t rows, int64_t columns, bool isTransposed) {
    return isTransposed ? ProductKernel::Matrix{buffer, 1, rows + 1}
                        : ProductKernel::Matrix{buffer, columns + 1, 1};
  };
  int64_t lhs = (m + 1) * (k + 1);
  return {.m = m,
          .n = n,
          .k = k,
          .lhs = matrix(0, m, k, transposed & 1),
          .rhs = matrix(1, k, n, transposed & 2),
          .result = {3, n, 1},
          .batch = {{batch, batch * lhs, 0, batch * m * n}, {batch, lhs, (k + 1) * (n + 1), m * n}},
          .bias = bias ? 2 : -1};
}

/// Takes the operands and the bias, and a state that it overwrites.
Builder productProgram(const ProductKernel &product) {
  Builder builder(1);
  auto vector = [&](Role role, int64_t size) {
    return builder.tensor(role, {F32, {size}, shard(Mesh(), {""})});
  };
  const auto &[batch, lhs, rhs, result] = product.batch[1];
  std::vector inputs = {vector(Role::Input, batch * batch * lhs), vector(Role::Input, batch * rhs),
                        vector(Role::Input, product.n)};
  builder.compute({{}, product}, inputs, vector(Role::State, batch * batch * result));
  return builder;
}

void expectProduct(const Platform &platform, const ProductKernel &p) {
  auto executor = productProgram(p).load(platform);
  std::vector<Numbers> operands;
  std::vector<Array> arrays;
  for (const Tensor &tensor : executor->executable().tensors) {
    Numbers &numbers = operands.emplace_back(counting(tensor.layout.shape[0]));
    for (double &number : numbers)
      number = tensor.role == Role::State ? NAN : std::fmod(number * 7, 23) - 11;
    arrays.push_back(arrayOf(platform, tensor.layout, numbers));
  }
  Numbers want;
  for (int64_t matrix = 0; matrix < p.batch[0].size * p.batch[1].size; ++matrix) {
    const double *lhs = operands[0].data() + matrix * p.batch[1].lhsStride;
    const double *rhs = operands[1].data() + matrix % p.batch[1].size * p.batch[1].rhsStride;
    for (int64_t i = 0; i < p.m; ++i)
      for (int64_t j = 0; j < p.n; ++j) {
        double &sum = want.emplace_back(p.bias < 0 ? 0 : operands[2][j]);
        for (int64_t k = 0; k < p.k; ++k)
          sum += lhs[i * p.lhs.rowStride + k * p.lhs.columnStride] *
                 rhs[k * p.rhs.rowStride + j * p.rhs.columnStride];
      }
  }
  EXPECT_EQ(numbersOf(must(must(executor->run(arrays))[0].assemble())), want)
      << p.m << "x" << p.n << "x" << p.k;
}

TEST(Product, MatchesPlainLoops) {
  Platform platform = cpuPlatform({.threadsPerDevice = 3});
  for (auto [m, n, k, batch] : std::vector<std::array<int64_t, 4>>{{1, 1, 1, 1},
                                                                   {5, 1, 3, 2},
                                                                   {4, 7, 1, 3},
                                                                   {1, 300, 200, 1},
                                                                   {131, 70, 50, 1},
                                                                   {17, 20, 900, 2}})
    for (int transposed = 0; transposed < 4; ++transposed)
      for (bool bias : {false, true})
        expectProduct(platform, productOf(m, n, k, batch, transposed, bias));
}

TEST(Product, StartsNoThreadsOfItsOwn) {
  auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  Platform platform = cpuPlatform({.threadsPerDevice = 1});
  auto before = threads();
  expectProduct(platform, productOf(200, 200, 200, 1, 0, false));
  EXPECT_LE(threads(), before);
}

TEST(Product, RefusesAtLoadWhatTheLibraryCannotDo) {
  ProductKernel activated = productOf(2, 2, 2, 1, 0, true);
  activated.activation = ProductKernel::Activation::GeluTanh;
  EXPECT_THAT(errorOf(Executor::load(cpuPlatform(), productProgram(activated).executable)),
              HasSubstr("no activation"));
  ProductKernel half = productOf(2, 2, 2, 1, 0, false);
  half.operandType = BF16;
  EXPECT_THAT(errorOf(Executor::load(cpuPlatform(), productProgram(half).executable)),
              HasSubstr("take f32, not bf16"));
}

} // namespace
} // namespace meshfuse::testing
