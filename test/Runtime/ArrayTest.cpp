// Halves, host tensors, arrays and random tensors.

#include "Builder.h"

#include "meshfuse/Runtime/Arguments.h"
#include "meshfuse/Runtime/Half.h"
#include "meshfuse/Runtime/TensorFiles.h"
#include "meshfuse/Support/File.h"

#include <cmath>
#include <cstring>
#include <filesystem>

namespace meshfuse::testing {
namespace {

using ::testing::HasSubstr;
using enum ElementType;

/// Checks every value of a half type against the definition, and the rounding between neighbours.
void expectHalfType(int fractionBits, float (*widen)(uint16_t), uint16_t (*narrow)(float)) {
  int bias = (1 << (14 - fractionBits)) - 1;
  auto infinity = static_cast<uint16_t>((2 * bias + 1) << fractionBits);
  auto valueOf = [&](int bits) {
    int exponent = bits >> fractionBits;
    int fraction = bits % (1 << fractionBits) + (exponent > 0 ? 1 << fractionBits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fractionBits);
  };
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    ASSERT_EQ(widen(bits), valueOf(bits));
    ASSERT_EQ(narrow(-widen(bits)), bits | 0x8000);
    auto middle = static_cast<float>((valueOf(bits) + valueOf(bits + 1)) / 2);
    ASSERT_EQ(narrow(middle), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(widen(infinity | 0x8000), -INFINITY);
  EXPECT_EQ(narrow(INFINITY), infinity);
  for (uint32_t nan : {0x7f800001U, 0xffffffffU})
    EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(nan)))));
}

TEST(Half, ConvertsF16) { expectHalfType(10, f16ToFloat, floatToF16); }

TEST(Half, ConvertsBf16) { expectHalfType(7, bf16ToFloat, floatToBf16); }

TEST(HostTensor, ViewsAnyStrides) {
  for (ElementType type : {F64, F32, F16, I8}) {
    HostTensor memory = tensorOf(type, {6}, counting(6));
    auto view = [&](int64_t first, const Shape &shape, const Shape &strides) {
      return HostTensor::view(type, shape, memory.data() + first * byteWidth(type), strides);
    };
    EXPECT_EQ(numbersOf(view(0, {3, 2}, {1, 3})), (Numbers{0, 3, 1, 4, 2, 5}));
    EXPECT_EQ(numbersOf(view(5, {2, 3}, {-3, -1})), (Numbers{5, 4, 3, 2, 1, 0}));
    EXPECT_EQ(numbersOf(view(1, {2, 2, 2}, {0, 3, 1})), (Numbers{1, 2, 4, 5, 1, 2, 4, 5}));
    EXPECT_EQ(numbersOf(view(0, {2, 3}, {}).slice({{{0, 2}, {1, 2}}})), (Numbers{1, 4}));
    EXPECT_TRUE(view(0, {1, 3}, {99, 1}).isDense());
  }
}

TEST(HostTensor, CopiesHugeBlocksWithRowsOfAnyAlignment) {
  std::string bytes(9'000'000, 0);
  for (size_t index = 0; index < 251; ++index)
    bytes[index] = static_cast<char>(index);
  for (size_t filled = 251; filled < bytes.size(); filled *= 2)
    bytes.copy(&bytes[filled], std::min(filled, bytes.size() - filled));
  for (int64_t columns : {41, 1001}) {
    int64_t rows = std::ssize(bytes) / (columns + 1);
    HostTensor copy =
        must(HostTensor::view(I8, {rows, columns}, bytes.data(), {columns + 1, 1}).dense());
    for (int64_t row = 0; row < rows; ++row)
      ASSERT_EQ(std::memcmp(copy.data() + row * columns, &bytes[row * (columns + 1)], columns), 0);
  }
}

TEST(HostTensor, RefusesImpossibleShapes) {
  EXPECT_THAT(errorOf(HostTensor::allocate(F32, {-1})), HasSubstr("negative"));
  EXPECT_THAT(errorOf(HostTensor::allocate(F32, {1L << 40, 1L << 40})), HasSubstr("limit"));
  EXPECT_THAT(errorOf(HostTensor::allocate(F64, {1L << 48})), HasSubstr("out of memory"));
}

TEST(Array, DistributesAStridedTensorUnevenly) {
  HostTensor memory = tensorOf(F32, {6}, counting(6));
  HostTensor transposed = HostTensor::view(F32, {3, 2}, memory.data(), {1, 3});
  Array array = must(Array::distribute(cpuPlatform(), transposed,
                                       shard(grid({2, 3}, {5, 4, 3, 2, 1, 0}), {"a", "b"})));
  std::vector<Numbers> shards = {{}, {5}, {2}, {}, {3, 4}, {0, 1}};
  for (DeviceId device = 0; device < 6; ++device)
    EXPECT_EQ(numbersOf(must(array.readShard(device))), shards[device]);
  EXPECT_EQ(numbersOf(must(array.assemble())), (Numbers{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(errorOf(array.readShard(6)), "device 6 is not in the array's mesh");
}

TEST(Array, GivesTheValueToTheFirstAddendAndTheIdentityToOthers) {
  Platform platform = cpuPlatform();
  for (ElementType type : {F64, F32, F16, BF16, I64, I32, I8, I1})
    for (Reduction kind : {Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min}) {
      Numbers numbers = type == I1      ? Numbers{0, 1, 1, 0}
                        : isFloat(type) ? Numbers{-INFINITY, -0.0, 3, INFINITY}
                                        : Numbers{-128, 0, 3, 127};
      Array array =
          arrayOf(platform, {type, {2, 2}, shard(grid({3, 2}), {"", "b"}, "a", kind)}, numbers);
      EXPECT_EQ(numbersOf(must(array.readShard(0))), (Numbers{numbers[0], numbers[2]}));
      Numbers whole = numbersOf(must(array.assemble()));
      EXPECT_EQ(whole, numbers);
      EXPECT_EQ(std::signbit(whole[1]), std::signbit(numbers[1]));
    }
}

TEST(Array, ReadsEachBoxOnce) {
  std::vector<Box> boxes;
  auto read = [&](const Box &box) {
    boxes.push_back(box);
    return HostTensor::allocate(F32, box.shape());
  };
  must(Array::distribute(cpuPlatform(), {F32, {2}, shard(grid({3, 2}), {"a"})}, read));
  EXPECT_EQ(boxes, (std::vector<Box>{{{{0, 1}}}, {{{1, 2}}}}));
}

TEST(Array, ChecksTheShardsThatItIsGiven) {
  Platform platform = cpuPlatform();
  TensorLayout rows{F32, {3}, shard(grid({2}), {"a"})};
  HostTensor two = tensorOf(F32, {2}, {1, 2});
  auto errorWith = [&](const std::map<DeviceId, HostTensor> &shards) {
    return errorOf(Array::fromShards(platform, rows, shards));
  };
  EXPECT_EQ(errorWith({{0, two}}), "the shard of device 1 is missing");
  EXPECT_EQ(errorWith({{0, two}, {1, two}}), "the shard of device 1 must be 1xf32, but is 2xf32");
  EXPECT_THAT(errorWith({{0, two}, {1, two}, {7, two}}), HasSubstr("a shard for device 7"));
  std::byte *memory = two.mutableData();
  EXPECT_THAT(errorOf(Array::wrap(platform, rows, {{0, memory}, {1, memory + 1}})),
              HasSubstr("device 1 is not aligned to 4 bytes"));
  EXPECT_THAT(errorOf(Array::wrap(platform, rows, {{0, memory}, {1, nullptr}})), HasSubstr("null"));
  EXPECT_THAT(errorOf(Array::distribute(platform, two, shard(grid({2}), {"a", ""}))),
              HasSubstr("2 dimensions"));
}

TEST(RandomTensor, DependsOnlyOnSeedArgumentAndIndex) {
  Box whole = Box::whole(Shape{4, 5, 6});
  Box part{{{1, 3}, {2, 5}, {3, 5}}};
  for (ElementType type : {F64, F32, F16, BF16, I64, I32, I8, I1}) {
    Tensor tensor{.layout = {type, whole.shape()}};
    auto make = [&](uint64_t seed, uint64_t argument, const Box &box) {
      return must(randomTensor(tensor, seed, argument)(box));
    };
    EXPECT_EQ(numbersOf(make(1, 2, part)), numbersOf(make(1, 2, whole).slice(part)));
    EXPECT_NE(numbersOf(make(1, 2, whole)), numbersOf(make(2, 1, whole)));
    EXPECT_NE(numbersOf(make(1, 2, whole)), numbersOf(make(1, 3, whole)));
    if (!isFloat(type)) {
      EXPECT_EQ(std::ranges::min(numbersOf(make(1, 2, whole))), 0);
      EXPECT_EQ(std::ranges::max(numbersOf(make(1, 2, whole))), type == I1 ? 1 : 7);
    }
  }
}

TEST(RandomTensor, ScalesTheFactorsOfProducts) {
  auto variance = [](Role role, uint64_t argument) {
    Tensor tensor{.role = role, .layout = {F32, {50, 200}}};
    double sum = 0;
    for (double number :
         numbersOf(must(randomTensor(tensor, 0, argument)(Box::whole(Shape{50, 200})))))
      sum += number * number;
    return sum / 10000;
  };
  EXPECT_NEAR(variance(Role::Input, 0), 1, 0.05);
  EXPECT_NEAR(variance(Role::Weight, 0) * 200, 1, 0.05);
  EXPECT_NEAR(variance(Role::Input, 1) * 200, 1, 0.05);
}

TEST(Safetensors, WritesTheBytesThatTheFormatDefines) {
  std::string path = concat(::testing::TempDir(), "meshfuse-", getpid(), ".safetensors");
  HostTensor bytes = tensorOf(I8, {3}, {65, 66, 67});
  ASSERT_TRUE(writeSafetensors(path, {{"a", HostTensor::view(I8, {2}, bytes.data(), {2})},
                                      {"b", tensorOf(I32, {}, {0x44454647})}})
                  .ok());
  std::string header = R"({"a":{"data_offsets":[4,6],"dtype":"I8","shape":[2]},)"
                       R"("b":{"data_offsets":[0,4],"dtype":"I32","shape":[]}}       )";
  EXPECT_EQ(must(readFile(path)), std::string("\x70\0\0\0\0\0\0\0", 8) + header + "GFEDAC");
  EXPECT_EQ(numbersOf(must(must(readSafetensors(path)).at("a"))), (Numbers{65, 67}));
  EXPECT_THAT(errorOf(writeSafetensors(path, {{"\xff", bytes}})), HasSubstr("UTF-8"));
  std::filesystem::remove(path);
}

} // namespace
} // namespace meshfuse::testing
