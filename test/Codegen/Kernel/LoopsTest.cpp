// The loops and addresses that kernels are lowered to. The conformance suite checks their values.

#include "TestKernel.h"

#include <gmock/gmock.h>

namespace meshfuse::codegen {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// `type`, of rank 1 or 2, split by rows.
std::string byRows(const std::string &type) {
  bool isMatrix = type.find('x') != type.rfind('x');
  return concat(type, R"(, #mf.sharding<@m, [{"x"})", isMatrix ? ", {}]>" : "]>");
}

TEST(Loops, ReductionsAreSharedAndOuterDimensionsMerge) {
  TestKernel kernel{
      {"2x3x8xf32"}, {"2x3x8xf32", "2x3xf32"}, "maps [[0, 1, 2], [0, 1]] inner [2]", R"(
    %r1 = mf.reduce max %a dims [2] : tensor<2x3x8xf32> to tensor<2x3xf32>
    %wide = mf.broadcast %r1 dims [0, 1] : tensor<2x3xf32> to tensor<2x3x8xf32>
    %r0 = mf.sub %a, %wide : tensor<2x3x8xf32>)"};
  EXPECT_EQ(kernel.describe(), R"(loops d0 < 6, d1 < 8 inner
buffers b0: 48 x f32, b1: 48 x f32, b2: 6 x f32
%0 = load b0[8 d0 + d1] : f32
%1 = reduce max %0 : f32
%2 = sub %0, %1 : f32
b1[8 d0 + d1] = %2
b2[d0] = %1 per row
)");
}

TEST(Loops, HalfTypesRoundAfterEveryOp) {
  TestKernel kernel{{"4xbf16"}, {"4xbf16"}, "maps [[0]] inner []", R"(
    %e = mf.exp %a : tensor<4xbf16>
    %r0 = mf.log %e : tensor<4xbf16>)"};
  EXPECT_THAT(kernel.describe(), HasSubstr("%2 = exp %1 : f32\n%3 = cast %2 : bf16\n"
                                           "%4 = cast %3 : f32\n%5 = log %4 : f32\n"));
}

TEST(Loops, ReshapeOfAnInputNeedsNoDivision) {
  TestKernel kernel{{"6x5xf32"},
                    {"10x3xf32"},
                    "maps [[0, 1]] inner []",
                    "%r0 = mf.reshape %a : tensor<6x5xf32> to tensor<10x3xf32>"};
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("loops d0 < 30\n"), HasSubstr("load b0[d0]")));
}

TEST(Loops, SplittingALoopRemovesADivision) {
  TestKernel kernel{{"3x5x4xf32"}, {"5x12xf32"}, "maps [[0, 1]] inner []", R"(
    %t = mf.transpose %a dims [1, 0, 2] : tensor<3x5x4xf32> to tensor<5x3x4xf32>
    %r0 = mf.reshape %t : tensor<5x3x4xf32> to tensor<5x12xf32>)"};
  EXPECT_EQ(kernel.describe(), R"(loops d0 < 5, d1 < 3, d2 < 4
buffers b0: 60 x f32, b1: 60 x f32
%0 = load b0[4 d0 + 20 d1 + d2] : f32
b1[12 d0 + 4 d1 + d2] = %0
)");
}

TEST(Loops, ADivisionStaysWhereNoSplitHelps) {
  TestKernel kernel{{"4x6xf32"}, {"4x6xf32"}, "maps [[0, 1]] inner []", R"(
    %t = mf.transpose %a dims [1, 0] : tensor<4x6xf32> to tensor<6x4xf32>
    %r0 = mf.reshape %t : tensor<6x4xf32> to tensor<4x6xf32>)"};
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("loops d0 < 24\n"), HasSubstr("= div ")));
}

TEST(Loops, PositionsAreGlobalAndShapesLocal) {
  TestKernel kernel{{},
                    {byRows("10xi64")},
                    "maps [[0]] inner []",
                    concat("%r0 = mf.iota dim 0 : tensor<", byRows("10xi64"), ">"),
                    {2, 3}};
  EXPECT_EQ(kernel.describe(), R"(loops d0 < 2
buffers b0: 2 x i64
%0 = origin 0, a multiple of 2 : i64
%1 = index d0 + %0 : i64
b0[d0] = %1
)");
  kernel.devices = {4};
  EXPECT_EQ(kernel.describe(), "nothing");
}

TEST(Loops, AnEmptyShardReducesToTheIdentity) {
  std::string partial = R"(5xf32, #mf.sharding<@m, [{}], partial = max{"x"}>)";
  TestKernel kernel{{byRows("2x5xf32")},
                    {partial},
                    "maps [[1]] inner [0]",
                    concat("%r0 = mf.reduce max %a dims [0] : tensor<", byRows("2x5xf32"),
                           "> to tensor<", partial, ">"),
                    {2, 3}};
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("constant -inf"), Not(HasSubstr("load"))));
}

TEST(Loops, ConcatMasksItsLoadsAndSkipsEmptyOperands) {
  TestKernel kernel{{"3xf32", "0xf32", "5xf32"}, {"8xf32"}, "maps [[0]] inner []", R"(
    %r0 = mf.concat %a, %b, %c dim 0 : (tensor<3xf32>, tensor<0xf32>, tensor<5xf32>) -> tensor<8xf32>)"};
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("load b0[d0] if"), Not(HasSubstr("load b1")),
                                       HasSubstr("load b2[d0 - 3] if")));
}

TEST(Loops, TheLanesOfAVectorShareAConcatsMask) {
  TestKernel kernel{{"5x32xf32", "5x32xf32"}, {"5x64xf32"}, "maps [[0, 1]] inner []", R"(
    %r0 = mf.concat %a, %b dim 1 : (tensor<5x32xf32>, tensor<5x32xf32>) -> tensor<5x64xf32>)"};
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("loops d0 < 5, d1 < 2, d2 < 32\n"),
                                       HasSubstr("index 32 d1 : i64"), Not(HasSubstr("d2 : i64"))));
}

TestKernel scatter(const std::string &indices, const std::string &how) {
  return {{"16x8xf32", "4xi32", "4x8xf32"},
          {"16x8xf32"},
          "maps [[0, 1]] inner []",
          concat(indices, "\n%r0 = mf.scatter ", how,
                 " : (tensor<16x8xf32>, tensor<4xi32>, tensor<4x8xf32>) -> tensor<16x8xf32>"),
          {0},
          Target::CPU,
          true};
}

TEST(Loops, AScatterRunsItsIndicesInOrder) {
  TestKernel kernel = scatter("", "add %a, %b, %c dim 0");
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("loops d0 < 4 inner, d1 < 8; ordered; in place"),
                                       HasSubstr("b3[d1 + 8 %1] +=")));
  kernel.inPlace = false;
  EXPECT_THAT(kernel.describe(), HasSubstr("in the memory of its input"));
}

TEST(Loops, AScatterAtAnOffsetHasStrides) {
  TestKernel kernel = scatter(R"(
    %first = mf.slice %b starts [0] : tensor<4xi32> to tensor<1xi32>
    %offset = mf.broadcast %first dims [0] : tensor<1xi32> to tensor<4xi32>
    %count = mf.iota dim 0 : tensor<4xi32>
    %at = mf.add %offset, %count : tensor<4xi32>)",
                              "overwrite %a, %at, %c dim 0 unique");
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("loops d0 < 4, d1 < 8; in place"),
                                       HasSubstr("b3[8 d0 + d1 + 8 %1] =")));
}

TEST(Loops, RefusesToOverwriteWhatOtherPointsRead) {
  TestKernel kernel{{"4x4xf32"},
                    {"4x4xf32"},
                    "maps [[0, 1]] inner []",
                    "%r0 = mf.transpose %a dims [1, 0] : tensor<4x4xf32> to tensor<4x4xf32>"};
  kernel.inPlace = true;
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("test:1:"), HasSubstr("cannot overwrite")));
}

TEST(Loops, RefusesAReductionThatChangesAlongTheRow) {
  TestKernel kernel{{"4x4xf32"}, {"4x4xf32"}, "maps [[0, 1]] inner [1]", R"(
    %sum = mf.reduce sum %a dims [1] : tensor<4x4xf32> to tensor<4xf32>
    %r0 = mf.broadcast %sum dims [1] : tensor<4xf32> to tensor<4x4xf32>)"};
  EXPECT_THAT(kernel.describe(), AllOf(HasSubstr("test:3:"), HasSubstr("change along")));
}

} // namespace
} // namespace meshfuse::codegen
