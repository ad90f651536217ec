#include "RowPlan.h"

#include <cmath>

namespace meshfuse::codegen::cuda {
namespace {

/// A block of this size may still use 128 registers for each thread.
constexpr int64_t kLargestTeam = 512;
/// In each chunk. Few enough that two such blocks fit on a multiprocessor.
constexpr int64_t kPointsInLargestTeam = 16;
constexpr int64_t kMostPackets = 8;
/// A team reads at least this many neighbouring bytes, if the row has them.
constexpr int64_t kLineBytes = 128;
/// Rows are split if they give fewer threads than this, until they give four times as many.
constexpr int64_t kEnoughThreads = kMultiprocessors * 512;
/// A further launch only pays for a row of this many chunks.
constexpr int64_t kChunksWorthSplitting = 8;

/// Neighbouring threads share a row.
void planAlongRows(RowPlan &plan, const Traffic &traffic, bool readsOnce) {
  const int64_t packets = plan.columns / plan.lanes;
  const int64_t mostPackets = traffic.mostPoints() / plan.lanes;
  const int64_t packetBytes = plan.lanes * byteWidth(traffic.streams().front().type);
  const int64_t coalescing =
      std::min(powerBelow(packets), std::min(kWarpSize, kLineBytes / packetBytes));
  // A larger team keeps more of a row that is read twice in its registers, or else in the cache.
  const bool needsRoom = !readsOnce && packets > kBlockThreads * mostPackets;
  const int64_t largest = needsRoom ? kLargestTeam : kBlockThreads;
  plan.team = std::clamp(powerAbove(ceilDiv(packets, plan.packetsPerChunk)), coalescing, largest);
  // A single warp needs no barrier.
  if (plan.team == 2 * kWarpSize && packets <= kWarpSize * mostPackets)
    plan.team = kWarpSize;
  plan.threads = std::max(plan.team, kBlockThreads / 2);
  if (plan.team == kLargestTeam)
    plan.packetsPerChunk = std::min(plan.packetsPerChunk, kPointsInLargestTeam / plan.lanes);
}

/// Neighbouring threads take neighbouring rows.
void planAcrossRows(RowPlan &plan, bool scans) {
  const int64_t packets = plan.rows / plan.lanes;
  const int64_t across = std::min(kWarpSize, powerAbove(packets));
  const bool alone = packets >= 2 * kEnoughThreads || (scans && across == kWarpSize);
  plan.team =
      alone ? 1 : std::min(powerBelow(plan.columns / plan.packetsPerChunk), kBlockThreads / across);
  plan.threads = std::clamp(powerAbove(packets) * plan.team, kWarpSize, kBlockThreads);
}

void planSplits(RowPlan &plan) {
  plan.chunksPerSplit = plan.chunks;
  const int64_t threads = plan.rowBlocks() * plan.threads;
  if (threads >= kEnoughThreads || plan.chunks < kChunksWorthSplitting)
    return;
  // Each block of a later launch reads the result of every split, so there must not be too many.
  const auto most = int64_t(std::sqrt(double(plan.columns)));
  plan.chunksPerSplit = ceilDiv(plan.chunks, std::min(4 * kEnoughThreads / threads, most));
  plan.splits = ceilDiv(plan.chunks, plan.chunksPerSplit);
}

/// For a row that is read again by each pass, a softmax's sum moves up to the pass of its maximum.
std::vector<Pass> planPasses(const KernelAnalysis &analysis, bool rereads) {
  std::vector<Pass> passes;
  for (const std::vector<NodeId> &nodes : analysis.passes())
    passes.push_back({nodes});
  for (const SoftmaxStatistics &softmax : analysis.softmaxes()) {
    Pass &first = passes[analysis.phaseOf(softmax.max) - 1];
    if (!rereads || !llvm::is_contained(first.nodes, softmax.max))
      continue;
    std::erase(passes[analysis.phaseOf(softmax.sum) - 1].nodes, softmax.sum);
    first.nodes.push_back(softmax.sum);
  }
  for (Pass &pass : passes) {
    auto placeOf = [&](NodeId id) {
      return size_t(llvm::find(pass.nodes, id) - pass.nodes.begin());
    };
    for (const SoftmaxStatistics &softmax : analysis.softmaxes())
      if (std::max(placeOf(softmax.max), placeOf(softmax.sum)) < pass.nodes.size())
        pass.softmaxes.emplace_back(placeOf(softmax.max), placeOf(softmax.sum));
  }
  std::erase_if(passes, [](const Pass &pass) { return pass.nodes.empty(); });
  return passes;
}

/// The lanes for which a thread can hold a result of every Reduce.
int64_t mostRowLanes(const KernelAnalysis &analysis) {
  int64_t bytes = 0;
  for (const Node &node : analysis.kernel().nodes)
    if (node.opcode == Opcode::Reduce || node.opcode == Opcode::Scan)
      bytes += std::max<int64_t>(byteWidth(node.type), 4);
  return powerBelow(128 / bytes);
}

} // namespace

RowPlan planRows(KernelCode &code, const KernelAnalysis &analysis, const Traffic &traffic,
                 RowDim minor) {
  RowPlan plan{analysis.rowCount(), analysis.rowLength(), minor};
  const bool scans = analysis.scan().has_value();
  plan.lanes =
      traffic.lanesDividing(minor, minor == kRowDim ? mostRowLanes(analysis) : kAccessBytes);
  plan.packetsPerChunk =
      std::clamp<int64_t>(traffic.pointsInFlight() / plan.lanes, 1, kMostPackets);
  const size_t walks = planPasses(analysis, true).size() +
                       std::ranges::any_of(analysis.kernel().stores, &Store::perElement);
  if (minor == kColumnDim)
    planAlongRows(plan, traffic, walks == 1);
  else
    planAcrossRows(plan, scans);

  const int64_t packets = ceilDiv(plan.columns, plan.team * plan.columnLanes());
  if (packets * plan.lanes > (scans ? plan.packetsPerChunk * plan.lanes : traffic.mostPoints())) {
    plan.chunks = plan.columns / plan.chunkColumns();
  } else if (packets > 0 && minor == kColumnDim) {
    const int64_t spare = plan.rows * plan.team / kEnoughThreads;
    plan.rowsPerThread = powerBelow(std::min(plan.packetsPerChunk / packets, spare));
  }
  planSplits(plan);
  // With two blocks on a multiprocessor, one loads while the other computes.
  const int64_t points = (plan.chunks > 0 ? 2 * plan.packetsPerChunk : packets) * plan.lanes;
  if (plan.threads == kLargestTeam && traffic.fitsInHalfTheRegisters(points))
    plan.residentBlocks = 2;

  plan.passes = planPasses(analysis, plan.chunks > 0);
  if (plan.splits == 1)
    return plan;
  if (scans)
    plan.passes.push_back({{*analysis.scan()}});
  for (Pass &pass : plan.passes)
    for (NodeId id : pass.nodes)
      pass.partials.push_back(
          code.reserveWorkspace(plan.splits * plan.rows * byteWidth(analysis.node(id).type)));
  return plan;
}

} // namespace meshfuse::codegen::cuda
