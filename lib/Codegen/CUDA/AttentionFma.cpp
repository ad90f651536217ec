// Attention's products in full f32. A thread keeps a block of rows by keys, and one of rows by
// columns, in registers, so that each 16-byte read of shared memory feeds many multiply-adds.

#include "AttentionProducts.h"

using namespace mlir;

namespace meshfuse::codegen::cuda {
namespace {

constexpr int64_t kWideLanes = 4;

int64_t columnRunFor(int64_t valueDepth, int64_t team) {
  return std::min(kWideLanes, powerAbove(ceilDiv(valueDepth, team)));
}

class FmaProducts : public AttentionProducts {
public:
  FmaProducts(Thread &thread, const AttentionTiling &tiling) : t(thread), team(tiling.team) {
    const Index group = t.id() / team;
    const Index member = t.id() % team;
    for (int64_t i = 0; i < tiling.rowsPerThread; ++i)
      rows.push_back(group + i * (t.blockSize() / team));
    for (int64_t key = 0; key < tiling.keysPerTile; key += team)
      keys.push_back(member + key);
    columnRun = columnRunFor(tiling.valueDepth, team);
    const Index firstColumn = member * columnRun;
    for (int64_t column = 0; column < tiling.valueDepth; column += team * columnRun)
      for (int64_t i = 0; i < columnRun; ++i)
        columns.push_back(firstColumn + (column + i));
  }

  Fragment scores(const SharedTile &query, const SharedTile &key) override {
    const Fragment zeros(rows.size(), Values(keys.size(), t.real(0)));
    auto addStep = [&](const Index &step, Values &sums) {
      const Index depth = step * kWideLanes;
      Values queries;
      for (const Index &row : rows)
        queries.push_back(t.load(query.at(t, row, depth), kWideLanes));
      for (size_t k = 0; k < keys.size(); ++k) {
        Value keyPacket = t.load(key.at(t, keys[k], depth), kWideLanes);
        for (int64_t i = 0; i < kWideLanes; ++i)
          for (size_t row = 0; row < rows.size(); ++row)
            addProduct(sums[row * keys.size() + k], queries[row], keyPacket, i);
      }
    };
    return unflatten(t.loop(0, query.columns / kWideLanes, flatten(zeros), addStep), zeros);
  }

  void accumulate(const Fragment &weights, const SharedTile &value, Fragment &output) override {
    const Index firstLane = t.id() % kWarpSize / team * team;
    // Each member in turn hands its weights to the whole team.
    auto addMember = [&](const Index &member, Values &sums) {
      const Index source = firstLane + member;
      for (size_t k = 0; k < keys.size(); ++k) {
        Values shared;
        for (const Values &row : weights)
          shared.push_back(t.shuffle(NVVM::ShflKind::idx, row[k], source));
        for (size_t c = 0; c < columns.size(); c += columnRun) {
          Value packet = t.load(value.at(t, member + int64_t(k) * team, columns[c]), columnRun);
          for (int64_t i = 0; i < columnRun; ++i)
            for (size_t row = 0; row < rows.size(); ++row)
              addProduct(sums[row * columns.size() + c + i], shared[row], packet, i);
        }
      }
    };
    output = unflatten(t.loop(0, team, flatten(output), addMember), output);
  }

private:
  void addProduct(Value &sum, Value a, Value b, int64_t lane) {
    sum = LLVM::FMAOp::create(t, sum.getType(), ValueRange{t.lane(a, lane), t.lane(b, lane), sum});
  }

  Thread &t;
  int64_t team;
};

} // namespace

AttentionTiling tileForFma(const AttentionKernel &kernel, int64_t rows) {
  // Tiles shrink with depth, to stay within the 99 KiB of shared memory that every GPU offers.
  const int64_t side = std::max(kernel.depth, kernel.valueDepth) <= 128 ? 64 : 32;
  AttentionTiling tiling{.rowsPerBlock = std::min(powerAbove(rows), side),
                         .rowsPerThread = 4,
                         .team = kernel.valueDepth <= 64 ? 8 : 16,
                         .keysPerTile = side,
                         .depth = roundUp(kernel.depth, kWideLanes)};
  if (rows <= 8) {
    tiling.rowsPerThread = 1;
    tiling.team = tiling.keysPerTile = kWarpSize;
    // Such a thread holds little, and ptxas would fill the spare registers by unrolling.
    tiling.residentBlocks = int(2 * kBlockThreads / tiling.threads());
  }
  tiling.valueDepth =
      roundUp(kernel.valueDepth, tiling.team * columnRunFor(kernel.valueDepth, tiling.team));
  return tiling;
}

std::unique_ptr<AttentionProducts> fmaProducts(Thread &thread, const AttentionTiling &tiling) {
  return std::make_unique<FmaProducts>(thread, tiling);
}

} // namespace meshfuse::codegen::cuda
