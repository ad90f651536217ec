// Threads that work together, and the mistakes that the emulator must catch in them.

#include "TestGpu.h"

#include <bit>
#include <functional>

namespace meshfuse::emulator {
namespace {

using Words = std::vector<uint32_t>;

Words tabulate(uint32_t count, const std::function<uint32_t(uint32_t)> &function) {
  Words words;
  for (uint32_t i = 0; i < count; ++i)
    words.push_back(function(i));
  return words;
}

/// What each thread leaves in %r0.
Words results(const std::string &body, unsigned threads, const std::string &declarations = "") {
  Words data(threads);
  EXPECT_OK(TestGpu().run(kernelText(body + "st.b32 [%own], %r0;", declarations), {threads}, data));
  return data;
}

CUresult status(const std::string &body, unsigned threads = 32) {
  Words data(threads);
  return TestGpu().run(kernelText(body), {threads}, data);
}

/// Each thread writes its word of shared memory, and later reads that of thread %t ^ `distance`.
std::string swapThroughShared(unsigned distance, const std::string &between) {
  return ".shared .align 4 .b8 s[256]; mov.b32 %r1, s; mad.lo.u32 %r2, %t, 4, %r1;"
         "st.shared.b32 [%r2], %t;\n" +
         between + "\nxor.b32 %r3, %t, " + std::to_string(distance) +
         "; mad.lo.u32 %r3, %r3, 4, %r1; ld.shared.b32 %r0, [%r3];";
}

TEST(Kernels, DivergedLanesMeetAtAShuffle) {
  // The loop is placed after the shuffle, so the lanes that skip it get there first.
  EXPECT_EQ(results("mov.b32 %r1, 0; mov.b32 %r2, %t; setp.ne.b32 %p0, %r2, 0; @%p0 bra loop;"
                    "meet: shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1; bra end;"
                    "loop: add.s32 %r1, %r1, %r2; sub.s32 %r2, %r2, 1; setp.eq.b32 %p0, %r2, 0;"
                    "@!%p0 bra loop; bra meet; end:",
                    40),
            tabulate(40, [](uint32_t t) { return (t ^ 1) * ((t ^ 1) + 1) / 2; }));
}

TEST(Kernels, ShufflesKeepToTheirSegments) {
  EXPECT_EQ(results("shfl.sync.down.b32 %r0|%p0, %t, 3, 0x181f, -1; @!%p0 mov.b32 %r0, 99;", 32),
            tabulate(32, [](uint32_t t) { return t % 8 < 5 ? t + 3 : 99; }));
  EXPECT_EQ(results("shfl.sync.up.b32 %r0, %t, 2, 0x1800, -1;", 32),
            tabulate(32, [](uint32_t t) { return t % 8 < 2 ? t : t - 2; }));
  EXPECT_EQ(results("shfl.sync.idx.b32 %r0, %t, 9, 0x181f, -1;", 32),
            tabulate(32, [](uint32_t t) { return t / 8 * 8 + 1; }));
  EXPECT_EQ(results("setp.lt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, !%p0, -1;", 8),
            Words(8, 0xf8));
}

TEST(Kernels, CallsAndInitialisedArrays) {
  EXPECT_EQ(results("{ .param .b32 in; .param .b32 out; st.param.b32 [in], %t;"
                    "call.uni (out), lookUp, (in); ld.param.b32 %r0, [out]; }",
                    4,
                    ".global .align 2 .b16 table[3] = {5, 6, 7};"
                    ".func (.param .b32 result) lookUp(.param .b32 index) {"
                    "  .reg .b32 %r<2>; .reg .b64 %d<2>; .reg .pred %p;"
                    "  ld.param.b32 %r0, [index]; st.param.b32 [result], 0;"
                    "  setp.gt.u32 %p, %r0, 2; @%p ret; mov.b64 %d0, table;"
                    "  mad.wide.u32 %d1, %r0, 2, %d0; ld.global.nc.u16 %r1, [%d1];"
                    "  st.param.b32 [result], %r1; ret; }"),
            (Words{5, 6, 7, 0}));
}

TEST(Kernels, EveryBlockRunsOnceButNotInOrder) {
  Words data(13);
  EXPECT_OK(TestGpu().run(kernelText("atom.add.u32 %r0, [%data], 1; mov.u32 %r1, %ctaid.x;"
                                     "mad.wide.u32 %d0, %r1, 4, %data; st.b32 [%d0+4], %r0;"),
                          {1, 12}, data));
  Words inOrder = tabulate(12, std::identity());
  EXPECT_EQ(data[0], 12U);
  EXPECT_TRUE(std::is_permutation(data.begin() + 1, data.end(), inOrder.begin()));
  EXPECT_NE(Words(data.begin() + 1, data.end()), inOrder);
}

TEST(Kernels, BarriersOrderSharedMemory) {
  EXPECT_EQ(results(swapThroughShared(32, "bar.sync 0;"), 64),
            tabulate(64, [](uint32_t t) { return t ^ 32; }));
  EXPECT_EQ(results(swapThroughShared(1, "bar.warp.sync -1;"), 64),
            tabulate(64, [](uint32_t t) { return t ^ 1; }));
}

TEST(Kernels, ARemovedBarrierIsCaught) {
  EXPECT_REPORT(status(swapThroughShared(32, ""), 64), CUDA_ERROR_LAUNCH_FAILED,
                "kernel k, PTX line [57].*race in shared memory");
  // Lanes run in step here, so these give the right answer, and are races all the same.
  EXPECT_REPORT(status(swapThroughShared(1, "")), CUDA_ERROR_LAUNCH_FAILED,
                "line 7.*thread 1 wrote it at line 5 with no barrier since");
  EXPECT_REPORT(status(swapThroughShared(1, "bar.sync 0;") + "st.shared.b32 [%r2], 99;"),
                CUDA_ERROR_LAUNCH_FAILED, "thread 1 read it at line 7");
  EXPECT_REPORT(status(swapThroughShared(32, "bar.warp.sync -1;"), 64), CUDA_ERROR_LAUNCH_FAILED,
                "race in shared memory");
  EXPECT_REPORT(
      (configure("FAULT", "drop-barriers"), status(swapThroughShared(32, "bar.sync 0;"), 64)),
      CUDA_ERROR_LAUNCH_FAILED, "race in shared memory");
}

TEST(Kernels, DivergentBarriersAreCaught) {
  for (std::string threshold : {"16", "32"}) {
    std::string split = "setp.lt.u32 %p0, %t, " + threshold + ";";
    EXPECT_REPORT(status(split + "@%p0 ret; bar.sync 0;", 64), CUDA_ERROR_LAUNCH_FAILED,
                  "divergent barrier");
    EXPECT_REPORT(status(split + "@%p0 bra other; bar.sync 0; ret; other: bar.sync 0;", 64),
                  CUDA_ERROR_LAUNCH_FAILED, "divergent barrier");
  }
}

TEST(Kernels, ShufflesFromMissingLanesAreCaught) {
  EXPECT_REPORT(status("shfl.sync.bfly.b32 %r0, %t, 16, 31, -1;", 20), CUDA_ERROR_LAUNCH_FAILED,
                "thread 4: the shuffle reads lane 20");
  EXPECT_REPORT(status("setp.eq.u32 %p0, %t, 7; @%p0 ret; shfl.sync.idx.b32 %r0, %t, 7, 31, -1;"),
                CUDA_ERROR_LAUNCH_FAILED, "the shuffle reads lane 7");
  EXPECT_REPORT(status("shfl.sync.idx.b32 %r0, %t, 0, 31, 0xffff;"), CUDA_ERROR_LAUNCH_FAILED,
                "thread 16: it is not in its own member mask");
}

TEST(Kernels, BadAccessesAreCaught) {
  EXPECT_REPORT(status("ld.global.b32 %r0, [%own+4];"), CUDA_ERROR_ILLEGAL_ADDRESS,
                "kernel k, PTX line 5, .*thread 31: .*offset 128 of an allocation of 128");
  EXPECT_REPORT(status("st.global.b32 [%own+-4], 0;"), CUDA_ERROR_ILLEGAL_ADDRESS, "offset -4");
  EXPECT_REPORT(status("ld.global.v2.b32 {%r0, %r1}, [%own];"), CUDA_ERROR_MISALIGNED_ADDRESS,
                "thread 1: .*misaligned");
  EXPECT_REPORT(status(".shared .b32 a; .shared .b32 b; ld.shared.b32 %r0, [a+4];"),
                CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds in shared memory");
  EXPECT_REPORT(status(".shared .align 4 .b8 a[16]; ld.shared.b64 %d0, [a];"),
                CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
  EXPECT_REPORT(status(".local .b32 a; st.local.b32 [a+4], 0;"), CUDA_ERROR_ILLEGAL_ADDRESS,
                "out of bounds in local");
}

TEST(Kernels, AsyncCopiesEndWithTheirGroups) {
  // Two groups: four bytes of the data, and four zeros.
  std::string copies =
      ".shared .align 8 .b8 s[256]; mov.b32 %r1, s; mad.lo.u32 %r1, %t, 8, %r1;"
      "st.b32 [%own], %t; cp.async.ca.shared.global [%r1], [%own], 4;"
      "cp.async.commit_group; cp.async.ca.shared.global [%r1+4], [%own+4096], 4, 0;"
      "cp.async.commit_group; cp.async.wait_group 1;";
  EXPECT_REPORT(status(copies + "bar.sync 0; ld.shared.b32 %r0, [%r1+4];"),
                CUDA_ERROR_LAUNCH_FAILED, "cp.async that has not been waited for");
  EXPECT_REPORT(status(copies + "ld.shared.b32 %r0, [s];"), CUDA_ERROR_LAUNCH_FAILED,
                "no barrier since");
  EXPECT_EQ(results(copies + "ld.shared.b32 %r0, [%r1];", 32), tabulate(32, std::identity()));
  EXPECT_EQ(results(copies + "cp.async.wait_all; ld.shared.b32 %r0, [%r1+4];", 32), Words(32, 0));
}

// The manual's formulas for m16n8k16: where element i of a lane's fragment lies.
int matrixA(uint32_t row, uint32_t column) { return static_cast<int>(row * 7 + column * 3) % 23; }
int matrixB(uint32_t row, uint32_t column) { return static_cast<int>(row * 5 + column * 11) % 17; }

uint32_t fragmentA(uint32_t lane, uint32_t i) {
  return matrixA(lane / 4 + (i < 2 || (i >= 4 && i < 6) ? 0 : 8),
                 lane % 4 * 2 + (i & 1) + (i >= 4 ? 8 : 0));
}

uint32_t fragmentB(uint32_t lane, uint32_t i) {
  return matrixB(lane % 4 * 2 + (i & 1) + (i >= 2 ? 8 : 0), lane / 4);
}

uint32_t floatBits(uint32_t value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); }

TEST(Kernels, MmaFollowsTheManualsFragments) {
  for (std::string type : {"f16", "bf16"}) {
    // Each lane has 16 floats: 8 of A, 4 of B and 4 of C, which become D.
    Words data = tabulate(32 * 16, [](uint32_t at) {
      uint32_t i = at % 16;
      return floatBits(i < 8 ? fragmentA(at / 16, i) : i < 12 ? fragmentB(at / 16, i - 8) : at);
    });
    std::string body = "mad.wide.u32 %d0, %t, 64, %data;";
    for (int i = 0; i < 6; ++i)
      body.append("ld.v2.b32 {%r14, %r15}, [%d0+" + std::to_string(8 * i) + "]; cvt.rn.")
          .append(type)
          .append("x2.f32 %r" + std::to_string(i) + ", %r15, %r14;");
    body.append("ld.v4.b32 {%r6, %r7, %r8, %r9}, [%d0+48]; mma.sync.aligned.m16n8k16.row.col.f32.")
        .append(type)
        .append(".")
        .append(type)
        .append(".f32 {%r6, %r7, %r8, %r9}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r6, %r7, %r8, %r9};"
                "st.v4.b32 [%d0+48], {%r6, %r7, %r8, %r9};");
    EXPECT_OK(TestGpu().run(kernelText(body), {32}, data));
    for (uint32_t lane = 0; lane < 32; ++lane) {
      for (uint32_t i = 0; i < 4; ++i) {
        uint32_t at = lane * 16 + 12 + i;
        uint32_t sum = at;
        for (uint32_t k = 0; k < 16; ++k)
          sum += matrixA(lane / 4 + (i < 2 ? 0 : 8), k) * matrixB(k, lane % 4 * 2 + (i & 1));
        EXPECT_EQ(data[at], floatBits(sum)) << type << " lane " << lane << " element " << i;
      }
    }
  }
}

TEST(Kernels, LdmatrixGivesEachLaneAPairOfARow) {
  // Element c of the row that lane r addresses holds 8 * r + c.
  std::string fill = ".shared .align 16 .b8 s[512]; mov.b32 %r1, s; mad.lo.u32 %r1, %t, 16, %r1;"
                     "mad.lo.u32 %r2, %t, 0x80008, 0x10000; add.s32 %r3, %r2, 0x20002;"
                     "add.s32 %r4, %r3, 0x20002; add.s32 %r5, %r4, 0x20002;"
                     "st.shared.v4.b32 [%r1], {%r2, %r3, %r4, %r5}; bar.warp.sync -1;";
  auto pair = [](uint32_t low, uint32_t high) { return low | high << 16; };
  EXPECT_EQ(
      results(fill + "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r6, %r7, %r0, %r8}, [%r1];", 32),
      tabulate(32, [&](uint32_t t) {
        uint32_t first = (16 + t / 4) * 8 + t % 4 * 2;
        return pair(first, first + 1);
      }));
  EXPECT_EQ(results(fill + "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r6, %r0}, [%r1];", 32),
            tabulate(32, [&](uint32_t t) {
              uint32_t first = (8 + t % 4 * 2) * 8 + t / 4;
              return pair(first, first + 8);
            }));
}

} // namespace
} // namespace meshfuse::emulator
