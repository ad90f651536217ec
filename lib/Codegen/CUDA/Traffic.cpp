#include "Traffic.h"

#include "Hardware.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace meshfuse::codegen::cuda {
namespace {

/// For each thread. At half occupancy that is 64 KiB on each multiprocessor.
constexpr int64_t kBytesInFlight = 64;
/// The registers for a thread's data. As many again remain for addresses and arithmetic.
constexpr int64_t kDataRegisters = 64;
constexpr int64_t kUnrolledInstructions = 3072;
constexpr int64_t kSimpleInstructions = 64;
/// An access is a stream unless another reaches this many times as far.
constexpr int64_t kStreamRatio = 16;

int64_t wordsOf(ElementType type) { return ceilDiv(byteWidth(type), 4); }

/// Roughly how many instructions a node becomes.
int64_t instructionsOf(const Node &node) {
  const int64_t precision = byteWidth(node.type) == 8 ? 4 : 1;
  switch (node.opcode) {
  case Opcode::Sin:
  case Opcode::Cos:
  case Opcode::Pow:
    return 200 * precision;
  case Opcode::Rem:
    return isFloat(node.type) ? 200 * precision : 4;
  case Opcode::Div:
  case Opcode::Sqrt:
  case Opcode::Rsqrt:
  case Opcode::Exp:
  case Opcode::Sigmoid:
    return isFloat(node.type) ? 10 * precision * precision : 4;
  case Opcode::Expm1:
  case Opcode::Log:
  case Opcode::Log1p:
  case Opcode::Tanh:
  case Opcode::Erf:
    return 20 * precision * precision;
  case Opcode::Constant:
    return 0;
  default:
    return 1;
  }
}

} // namespace

Traffic::Traffic(const KernelAnalysis &analysis) : analysis(analysis) {
  const LoopKernel &kernel = analysis.kernel();
  auto add = [&](const Affine &address, NodeId mask, int32_t slot, NodeId load) {
    int64_t points = 1;
    for (int dim = 0; dim < std::ssize(kernel.dims); ++dim)
      points *= analysis.dimsOf(address) & dimBit(dim) ? kernel.dims[dim].extent : 1;
    const auto [type, elements] = kernel.buffers[slot];
    large.push_back({&address, mask, type, load, std::min(points, elements) * byteWidth(type)});
  };
  for (const Store &store : kernel.stores)
    add(store.address, store.mask, store.buffer, kNoNode);
  for (NodeId id : analysis.neededBy(rootsOf(kernel.stores))) {
    const Node &node = analysis.node(id);
    if (node.opcode == Opcode::Load)
      add(node.address, maskOf(node), node.slot, id);
    if (analysis.innerDims().empty() || analysis.variesInRow(id))
      instructions += instructionsOf(node);
  }
  std::ranges::sort(large, {}, [](const Access &access) {
    return std::tuple(-access.bytesReached, access.load, access.address);
  });
  const int64_t least = large.empty() ? 0 : large.front().bytesReached / kStreamRatio;
  std::erase_if(large, [&](const Access &access) { return access.bytesReached < least; });

  for (const Access &access : large)
    loadedBytes += access.load == kNoNode ? 0 : byteWidth(access.type);
  keptWords = wordsKeptBetweenPasses();
  const int64_t words = std::max({keptWords, ceilDiv(loadedBytes, 4), int64_t(2)});
  most = powerBelow(std::min(kDataRegisters / words, kUnrolledInstructions / instructions));
}

/// The registers, for each point, that hold a row's values from one pass to a later one.
int64_t Traffic::wordsKeptBetweenPasses() const {
  std::vector<std::vector<NodeId>> stages = analysis.passes();
  stages.push_back(rootsOf(analysis.kernel().stores));
  // Changes in the number of words, by the stage after which they happen.
  std::vector<int64_t> changes(stages.size());
  std::vector<std::optional<size_t>> lastRead(analysis.kernel().nodes.size());
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    auto isKnown = [&](NodeId id) {
      const std::optional<size_t> before = std::exchange(lastRead[id], stage);
      if (before && analysis.variesInRow(id)) {
        changes[*before] += wordsOf(analysis.node(id).type);
        changes[stage] -= wordsOf(analysis.node(id).type);
      }
      return before.has_value();
    };
    analysis.neededBy(stages[stage], isKnown);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

int64_t Traffic::lanesAlong(int dim, int64_t limit) const {
  for (int64_t lanes = std::min({limit, most, kAccessBytes}); lanes > 1; lanes /= 2) {
    const PacketAnalysis packets(analysis, dim, lanes);
    bool helps = false;
    bool hurts = false;
    for (const Access &access : large) {
      if (packets.formOf(*access.address).isUniform())
        continue;
      const bool aligned = packets.alignmentOf(*access.address, access.mask) == lanes;
      helps |= aligned;
      // In pieces, neighbouring threads no longer write neighbouring bytes. Loads have the cache.
      const bool isCoalescedStore =
          access.load == kNoNode && analysis.movementOf(*access.address, dim) != Movement::Strided;
      hurts |= aligned ? lanes * byteWidth(access.type) > kAccessBytes : isCoalescedStore;
    }
    if (helps && !hurts)
      return lanes;
  }
  return 1;
}

int64_t Traffic::lanesDividing(int dim, int64_t limit) const {
  const int64_t extent = analysis.kernel().dims[dim].extent;
  return extent == 0 ? 1 : lanesAlong(dim, std::gcd(extent, limit));
}

bool Traffic::fitsInHalfTheRegisters(int64_t points) const {
  const bool isSimple = instructions <= kSimpleInstructions &&
                        std::ranges::all_of(analysis.kernel().nodes, [](const Node &node) {
                          return byteWidth(node.type) <= 4;
                        });
  return isSimple && points * std::max(4 * keptWords, loadedBytes) <= 4 * kDataRegisters / 2;
}

int64_t Traffic::pointsInFlight() const {
  return std::min(most, powerAbove(kBytesInFlight / std::max<int64_t>(loadedBytes, 2)));
}

} // namespace meshfuse::codegen::cuda
