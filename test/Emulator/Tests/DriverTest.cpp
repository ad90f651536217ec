// The order of streams and graphs, and the driver's rules.

#include "TestGpu.h"

#include <thread>

namespace meshfuse::emulator {
namespace {

/// One stream writes 7 over a 1, and another copies the word.
struct Handover {
  Handover() { EXPECT_OK(TestGpu::load(kernelText("st.b32 [%data], 7;"), &kernel)); }

  void issue(bool waits) const {
    EXPECT_OK(cuEventRecord(event, gpu.stream));
    EXPECT_OK(cuStreamWaitEvent(producer, event, 0));
    EXPECT_OK(TestGpu::launch(kernel, {1}, word, producer));
    EXPECT_OK(cuEventRecord(event, producer));
    if (waits)
      EXPECT_OK(cuStreamWaitEvent(gpu.stream, event, 0));
    EXPECT_OK(cuMemcpyDtoDAsync(copy, word, 4, gpu.stream));
    EXPECT_OK(cuStreamWaitEvent(gpu.stream, event, 0));
  }

  int copied() const { return gpu.download<int>(copy, 1)[0]; }

  TestGpu gpu;
  CUstream producer = TestGpu::newStream();
  CUevent event = TestGpu::newEvent();
  CUdeviceptr word = gpu.upload<int>({1});
  CUdeviceptr copy = TestGpu::allocate(4);
  CUfunction kernel = nullptr;
};

int handOver(bool waits, bool inGraph) {
  Handover handover;
  CUstream stream = handover.gpu.stream;
  if (inGraph)
    EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  handover.issue(waits);
  if (inGraph) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    EXPECT_OK(cuStreamEndCapture(stream, &graph));
    EXPECT_EQ(handover.copied(), -1);
    EXPECT_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    EXPECT_OK(cuGraphDestroy(graph));
    EXPECT_OK(cuGraphLaunch(executable, stream));
  }
  return handover.copied();
}

/// Whether some handovers without the wait go wrong and some go right, and none with it goes wrong.
bool orderIsRandom() {
  int stale = 0;
  for (int i = 0; i < 40; ++i) {
    stale += handOver(false, false) == 1;
    EXPECT_EQ(handOver(true, i % 2 == 0), 7);
  }
  return stale > 0 && stale < 40;
}

TEST(Streams, ARemovedWaitGivesAWrongAnswer) {
  EXPECT_REPORT((configure("FAULT", "drop-event-waits"), handOver(true, false)), 1, "");
  EXPECT_REPORT((configure("SEED", "5"), orderIsRandom()), true, "");
  for (bool inGraph : {false, true}) {
    EXPECT_REPORT((configure("SEED", "0"), handOver(true, inGraph)), 7, "");
    EXPECT_REPORT((configure("SEED", "0"), handOver(false, inGraph)), 1, "");
  }
}

TEST(Streams, NothingRunsUntilTheHostWaits) {
  TestGpu gpu;
  int word = 0;
  EXPECT_OK(cuMemcpyDtoHAsync(&word, gpu.upload<int>({3}), 4, gpu.stream));
  EXPECT_EQ(cuStreamQuery(gpu.stream), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(word, 0);
  EXPECT_OK(cuStreamQuery(gpu.stream));
  EXPECT_EQ(word, 3);
}

TEST(Streams, FreeingMemoryInUseIsAStickyError) {
  Handover h;
  h.issue(true);
  EXPECT_REPORT((cuMemFree(h.word), cuStreamSynchronize(h.gpu.stream), cuMemAlloc(&h.word, 4)),
                CUDA_ERROR_ILLEGAL_ADDRESS, "it has been freed");
  EXPECT_EQ(h.copied(), 7);
}

TEST(Driver, ObjectsBelongToTheirContexts) {
  Handover h;
  TestGpu other(1);
  CUresult elsewhere = CUDA_SUCCESS;
  EXPECT_REPORT((std::thread([&] { elsewhere = cuMemAlloc(&h.word, 4); }).join(), elsewhere),
                CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  EXPECT_REPORT(TestGpu::launch(h.kernel, {}, h.word, h.producer), CUDA_ERROR_INVALID_HANDLE,
                "the stream belongs to GPU 0, but GPU 1 is current");
  EXPECT_REPORT(TestGpu::launch(h.kernel, {}, h.word, other.stream), CUDA_ERROR_INVALID_HANDLE,
                "loaded on another GPU");
  EXPECT_REPORT(cuEventRecord(h.event, other.stream), CUDA_ERROR_INVALID_HANDLE, "GPU 0");
  CUdeviceptr foreign = TestGpu::allocate(4);
  h.gpu.makeCurrent();
  EXPECT_REPORT(
      (TestGpu::launch(h.kernel, {}, foreign, h.producer), cuStreamSynchronize(h.producer)),
      CUDA_ERROR_ILLEGAL_ADDRESS, "it belongs to GPU 1, not to GPU 0");
}

TEST(Driver, LimitsHold) {
  Handover h;
  auto launch = [&](Shape shape) { return TestGpu::launch(h.kernel, shape, h.word, h.producer); };
  auto optIn = [&](int bytes) {
    return cuFuncSetAttribute(h.kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  };
  EXPECT_REPORT(cuMemAlloc(&h.word, 0), CUDA_ERROR_INVALID_VALUE, "zero bytes");
  EXPECT_REPORT(cuMemcpyDtoDAsync(h.copy, h.word, 5, h.producer), CUDA_ERROR_INVALID_VALUE,
                "out of bounds");
  EXPECT_REPORT(launch({1, 0}), CUDA_ERROR_INVALID_VALUE, "a grid of 0x1x1");
  EXPECT_REPORT(launch({1025}), CUDA_ERROR_INVALID_VALUE, "a block of 1025x1x1");
  EXPECT_REPORT(launch({1, 1, 49153}), CUDA_ERROR_INVALID_VALUE, "opted into only 49152");
  EXPECT_REPORT(optIn(228 << 10), CUDA_ERROR_INVALID_VALUE, "at most 232448");
  EXPECT_OK(optIn(227 << 10));
  EXPECT_OK(launch({1024, 1, 227 << 10}));
  EXPECT_OK(cuStreamSynchronize(h.producer));
}

TEST(Driver, SettingsShapeTheMachine) {
  CUdeviceptr address = 0;
  EXPECT_REPORT((configure("GPUS", "0"), cuInit(0)), CUDA_ERROR_NO_DEVICE, "");
  EXPECT_REPORT((configure("GPUS", "many"), cuInit(0)), CUDA_ERROR_INVALID_VALUE, "is 'many'");
  EXPECT_REPORT(
      (configure("MEMORY_MIB", "1"), TestGpu().allocate(1 << 20), cuMemAlloc(&address, 1)),
      CUDA_ERROR_OUT_OF_MEMORY, "");
  EXPECT_REPORT((configure("CAPABILITY", "8.6"), TestGpu().load(kernelText(""))),
                CUDA_ERROR_INVALID_PTX, "sm_90 does not run on sm_86");
  EXPECT_REPORT((configure("DRIVER_VERSION", "11080"), TestGpu().load(kernelText(""))),
                CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "too new");
  EXPECT_REPORT(TestGpu().load(".version 7.0\n.target sm_90\n.address_size 64"),
                CUDA_ERROR_INVALID_PTX, "does not know the target sm_90");
}

TEST(Driver, CaptureRulesHold) {
  Handover h;
  CUstream stream = h.gpu.stream;
  CUevent outside = TestGpu::newEvent();
  CUgraph graph = nullptr;
  EXPECT_OK(cuEventRecord(outside, h.producer));
  EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  h.issue(true);
  EXPECT_REPORT((cuMemAlloc(&h.word, 4), cuStreamEndCapture(stream, &graph)),
                CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "not allowed while this thread captures");
  EXPECT_REPORT(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "captured");
  EXPECT_REPORT(cuEventQuery(h.event), CUDA_ERROR_CAPTURED_EVENT, "in a capture");
  EXPECT_REPORT(cuStreamWaitEvent(stream, outside, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                "outside the capture");
  EXPECT_REPORT(cuStreamEndCapture(h.producer, &graph), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                "another stream");
  EXPECT_REPORT(
      (TestGpu::launch(h.kernel, {}, h.word, h.producer), cuStreamEndCapture(stream, &graph)),
      CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "not been joined");
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
}

} // namespace
} // namespace meshfuse::emulator
