// Single instructions at the edges of their ranges. The expected bits follow from the PTX manual.

#include "TestGpu.h"

namespace meshfuse::emulator {
namespace {

struct Case {
  /// Leaves its result in %r0.
  const char *code;
  uint32_t expected;
};

void check(std::initializer_list<Case> cases) {
  TestGpu gpu;
  for (auto [code, expected] : cases) {
    std::vector<uint32_t> data(1);
    EXPECT_OK(gpu.run(kernelText(code + std::string("st.b32 [%data], %r0;")), {1}, data)) << code;
    EXPECT_EQ(data[0], expected) << code << " gave 0x" << std::hex << data[0];
  }
}

TEST(Instructions, Integers) {
  check({{"mul.hi.s32 %r0, -2, 0x40000000;", 0xffffffff},
         {"mul.hi.u32 %r0, -2, 0x40000000;", 0x3fffffff},
         {"mul.wide.s16 %r0, -3, 0x4000;", 0xffff4000},
         {"mul.hi.u64 %d0, -1, 6; cvt.u32.u64 %r0, %d0;", 5},
         {"div.s32 %r0, -7, 2;", 0xfffffffd},
         {"rem.s32 %r0, -7, 2;", 0xffffffff},
         {"div.s32 %r0, 0x80000000, -1;", 0x80000000},
         {"shl.b32 %r0, 1, 32;", 0},
         {"shr.s32 %r0, -5, 40;", 0xffffffff},
         {"add.s16 %h0, 0xffff, 3; shr.u16 %h0, %h0, 1; cvt.u32.u16 %r0, %h0;", 1},
         {"add.s16x2 %r0, 0x1ffff, 0x20002;", 0x30001},
         {"min.s16x2 %r0, 0x1ffff, 0x20002;", 0x1ffff},
         {"min.u32 %r0, -1, 3;", 3},
         {"max.relu.s32 %r0, -1, -3;", 0},
         {"clz.b64 %r0, 1;", 63},
         {"brev.b32 %r0, 6;", 0x60000000},
         {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0;", 6},
         {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0;", 4}});
}

TEST(Instructions, BitFields) {
  check({{"bfe.u32 %r0, 0xabcd, 4, 8;", 0xbc},
         {"bfe.s32 %r0, 0xabcd, 4, 8;", 0xffffffbc},
         {"bfe.s32 %r0, 0x80000000, 28, 8;", 0xfffffff8},
         {"bfi.b32 %r0, 0x1ff, 0xa000000b, 8, 8;", 0xa000ff0b},
         {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741U;", 0xff774411},
         {"shf.l.wrap.b32 %r0, 0xf0000000, 1, 36;", 0x1f},
         {"shf.l.wrap.b32 %r0, 7, 9, 32;", 9},
         {"shf.r.clamp.b32 %r0, 7, 9, 40;", 9},
         {"mov.b32 {%h0, %h1}, 0x11112222; mov.b32 %r0, {%h1, %h0};", 0x22221111},
         {"mov.b16 %h0, 1; mov.b16 %h1, 2; mov.b64 %d0, {%h0, %h0, %h0, %h1};"
          "mov.b64 {_, %r0}, %d0;",
          0x00020001}});
}

TEST(Instructions, Floats) {
  check({{"add.rn.f32 %r0, 0f3F800000, 0f33800000;", 0x3f800000},
         {"add.rp.f32 %r0, 0f3F800000, 0f33800000;", 0x3f800001},
         {"fma.rm.f32 %r0, 0f3F800000, 0f3F800000, 0fB0000000;", 0x3f7fffff},
         {"fma.rn.f32 %r0, 0f3F800001, 0f3F7FFFFE, 0fBF800000;", 0xa8800000},
         {"mul.ftz.f32 %r0, 0f80000001, 0f7F000000;", 0x80000000},
         {"add.sat.f32 %r0, 0f3F800000, 0f3F800000;", 0x3f800000},
         {"max.f32 %r0, 0f7FC00000, 0fBF800000;", 0xbf800000},
         {"min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000},
         {"max.f32 %r0, 0f80000000, 0f00000000;", 0},
         {"max.NaN.f32 %r1, 0f7FC00000, 0f3F800000; setp.nan.f32 %p0, %r1, %r1;"
          "selp.b32 %r0, 1, 0, %p0;",
          1},
         {"setp.ne.f32 %p0, 0f7FC00000, 0f3F800000; selp.b32 %r0, 1, 0, %p0;", 0},
         {"setp.ltu.f32 %p0, 0f7FC00000, 0f3F800000; selp.b32 %r0, 1, 0, %p0;", 1},
         {"copysign.f32 %r0, 0fBF800000, 0f40000000;", 0xc0000000},
         {"ex2.approx.ftz.f32 %r0, 0fC3020000;", 0},
         {"div.approx.f32 %r0, 0f00000006, 0f00000002;", 0x40400000},
         {"div.approx.f32 %r0, 0f7F000000, 0f7F000000;", 0}});
}

TEST(Instructions, Halves) {
  check({{"add.rn.f16x2 %r0, 0x3c006800, 0x40003c00;", 0x42006800},
         {"mul.rn.bf16x2 %r0, 0x4000bf80, 0x40404000;", 0x40c0c000},
         // 17 * 17 lies midway between two bf16 values, and the tiny addend decides.
         {"fma.rn.bf16 %h0, 0x4188, 0x4188, 0x3000; cvt.u32.u16 %r0, %h0;", 0x4391},
         {"setp.lt.f16x2 %p0|%p1, 0x40003c00, 0x3c004000; selp.b32 %r0, 1, 0, %p0;"
          "@%p1 add.s32 %r0, %r0, 2;",
          1}});
}

TEST(Instructions, Conversions) {
  check({{"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000;", 0x3f803f82},
         {"cvt.rn.f16.f32 %h0, 0f477FF000; cvt.f32.f16 %r0, %h0;", 0x7f800000},
         {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001; cvt.u32.u16 %r0, %h0;", 0x3c01},
         {"cvt.rni.s32.f32 %r0, 0f40200000;", 2},
         {"cvt.rmi.f32.f32 %r0, 0fBF000000;", 0xbf800000},
         {"cvt.rzi.s32.f32 %r0, 0f7F000000;", 0x7fffffff},
         {"cvt.rzi.u32.f32 %r0, 0fBF800000;", 0},
         {"cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0},
         {"cvt.rz.f32.u32 %r0, 0xffffffff;", 0x4f7fffff},
         {"cvt.s32.s8 %r0, 0x180;", 0xffffff80},
         {"cvt.s8.s32 %r0, 0x180;", 0xffffff80},
         {"cvt.u8.s32 %r0, -1;", 0xff},
         {"mov.b64 %d0, 0x180000000; cvt.s64.s32 %d0, %d0; mov.b64 {_, %r0}, %d0;", 0xffffffff},
         {"st.b8 [%data], 0x80; ld.s8 %d0, [%data]; mov.b64 {_, %r0}, %d0;", 0xffffffff}});
}

TEST(Instructions, Atomics) {
  check({{"red.add.f32 [%data], 0f3F800000; atom.global.add.f32 %r1, [%data], 0f40000000;"
          "ld.b32 %r0, [%data];",
          0x40400000},
         {"red.min.s32 [%data], -4; atom.exch.b32 %r0, [%data], 1;", 0xfffffffc},
         {"atom.cas.b32 %r1, [%data], 0, 7; atom.cas.b32 %r1, [%data], 0, 9; ld.b32 %r0, [%data];",
          7}});
}

TEST(Instructions, FreshStateIsPoisoned) {
  check({{"", 0xffffffff},
         {".shared .b32 s; ld.shared.b32 %r0, [s];", 0xffffffff},
         {".local .b32 l; ld.local.b32 %r0, [l];", 0xffffffff}});
  EXPECT_EQ(TestGpu().download<int>(TestGpu::allocate(4), 1), std::vector{-1});
}

TEST(Instructions, UnknownOnesFailAtLoad) {
  TestGpu gpu;
  EXPECT_REPORT(gpu.load(kernelText("wgmma.fence.sync.aligned;")), CUDA_ERROR_INVALID_PTX,
                "kernel k: line 5: wgmma.fence.sync.aligned: .*does not know this instruction");
  EXPECT_REPORT(gpu.load(kernelText("add.sat.s32 %r0, 1, 2;")), CUDA_ERROR_INVALID_PTX,
                "the modifier .sat");
  EXPECT_REPORT(gpu.load(kernelText("add.s32 %d0, 1, 2;")), CUDA_ERROR_INVALID_PTX,
                "a register of 32 bits");
  EXPECT_REPORT(gpu.load(kernelText("bra nowhere;")), CUDA_ERROR_INVALID_PTX, "no label nowhere");
  EXPECT_REPORT(gpu.load(kernelText("{")), CUDA_ERROR_INVALID_PTX, "does not end");
}

} // namespace
} // namespace meshfuse::emulator
