// Independent points along one dimension. Whole blocks take wide packets and check no bounds. What
// is left over goes to a few further blocks, one point to a thread.

#include "Evaluator.h"
#include "Strategies.h"

namespace meshfuse::codegen::cuda {

constexpr int64_t kThreads = 128;
constexpr int64_t kMostPackets = 8;
/// A thread takes several packets only if this many blocks remain.
constexpr int64_t kEnoughBlocks = 4 * kMultiprocessors;

void emitElementwise(KernelCode &code, const LoopKernel &kernel) {
  const KernelAnalysis analysis(kernel);
  const Traffic traffic(analysis);
  const int64_t extent = kernel.dims[0].extent;
  const int64_t lanes = traffic.lanesAlong(0, kAccessBytes);
  const int64_t stride = kThreads * lanes;
  const int64_t packets = powerBelow(std::min(
      {traffic.pointsInFlight() / lanes, extent / (stride * kEnoughBlocks), kMostPackets}));
  const int64_t wholeBlocks = extent / (stride * packets);
  const int64_t covered = wholeBlocks * stride * packets;

  Thread t(code, "elementwise", wholeBlocks + ceilDiv(extent - covered, kThreads), kThreads);
  if (wholeBlocks > 0)
    t.when(t.less(t.blockId(), wholeBlocks), [&] {
      const Index first = t.blockId() * (stride * packets) + t.id() * lanes;
      llvm::SmallVector<Point> points;
      for (int64_t i = 0; i < packets; ++i)
        points.push_back({{first + i * stride}});
      Evaluator evaluator(t, analysis, 0, lanes);
      evaluator.prefetch(traffic, rootsOf(kernel.stores), points);
      evaluator.store(kernel.stores, points);
    });
  if (covered < extent) {
    const Condition isLeftOver = t.less(wholeBlocks, t.blockId() + 1);
    const Index point = (t.blockId() - wholeBlocks) * kThreads + t.id() + covered;
    t.when(t.both(isLeftOver, t.less(point, extent)),
           [&] { Evaluator(t, analysis, 0, 1).store(kernel.stores, Point{{point}}); });
  }
}

} // namespace meshfuse::codegen::cuda
