// Fused attention. A block keeps a tile of queries in shared memory and streams keys and values
// past it; each copy runs while the other tile is in use. For each row it keeps the largest score
// so far, and sums of weights and of weighted values relative to it, so scores are never stored.
//
// Where few queries would leave the GPU idle, the keys are split among blocks, and a second launch
// merges what they leave in the workspace.

#include "AttentionProducts.h"
#include "Strategies.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include <numbers>
#include <numeric>

using namespace mlir;

namespace meshfuse::codegen::cuda {
namespace {

constexpr int64_t kMaxSplits = 64;
constexpr int64_t kMinKeysPerSplit = 128;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct AttentionPlan : AttentionTiling {
  /// Heads, rows and tiles of rows for each key head.
  int64_t group = 0;
  int64_t rows = 0;
  int64_t rowTiles = 0;
  int64_t splits = 1;
  int64_t tilesPerSplit = 0;
  /// Whether scores are scaled before their maximum is taken. Otherwise the scale costs nothing,
  /// as part of `exponentFactor`.
  bool scalesEarly = false;
  /// A score's weight is 2 to the power of this times its distance from the largest.
  double exponentFactor = 0;
  /// Workspace offsets of [result row, split, valueDepth] and [result row, split, {largest, sum}].
  int64_t partialOutputs = 0;
  int64_t partialStatistics = 0;
};

int64_t resultRows(const AttentionKernel &k) { return k.batch * k.queries * k.heads; }

AttentionPlan planAttention(KernelCode &code, const AttentionKernel &k) {
  const int64_t group = k.heads / k.keyHeads;
  const int64_t rows = k.queries * group;
  AttentionPlan plan{isHalf(k.type) ? tileForTensorCores(k, rows) : tileForFma(k, rows), group,
                     rows};
  plan.rowTiles = ceilDiv(rows, plan.rowsPerBlock);

  const int64_t keyTiles = ceilDiv(k.keys, plan.keysPerTile);
  const int64_t warps = k.batch * k.keyHeads * plan.rowTiles * plan.threads() / kWarpSize;
  const int64_t wanted = std::min(
      {kMultiprocessors * 8 / warps, k.keys / kMinKeysPerSplit, k.keys / (2 * rows), kMaxSplits});
  plan.tilesPerSplit = ceilDiv(keyTiles, std::max<int64_t>(wanted, 1));
  if (wanted > 1) {
    plan.splits = ceilDiv(keyTiles, plan.tilesPerSplit);
    const int64_t bytes = resultRows(k) * plan.splits * byteWidth(ElementType::F32);
    plan.partialOutputs = code.reserveWorkspace(bytes * k.valueDepth);
    plan.partialStatistics = code.reserveWorkspace(bytes * 2);
  }

  const bool additive = !k.maskStrides.empty() && k.maskType != ElementType::I1;
  plan.scalesEarly = additive || !(k.scale > 1e-30 && k.scale <= 1);
  plan.exponentFactor = std::numbers::log2e * (plan.scalesEarly ? 1 : k.scale);
  return plan;
}

/// The arithmetic of a softmax that is taken piece by piece.
struct Softmax {
  /// What scores are measured from: `largest`, or 0 while no key has been seen.
  Value reference(Value largest) const {
    Value seen = arith::CmpFOp::create(t, arith::CmpFPredicate::UNE, largest, t.real(-kInfinity));
    return t.select(seen, largest, t.real(0));
  }
  Value weight(Value score, Value reference) const {
    Value distance = arith::SubFOp::create(t, score, reference);
    Value exponent = arith::MulFOp::create(t, distance, t.real(exponentFactor));
    return t.math().intrinsic("llvm.nvvm.ex2.approx.ftz", exponent);
  }
  /// `outputs / sum` in `type`, and zeros for a row that saw no key.
  Value normalise(Value outputs, Value sum, ElementType type) const {
    Value seen = arith::CmpFOp::create(t, arith::CmpFPredicate::UNE, sum, t.real(0));
    Value inverse = NVVM::RcpApproxFtzF32Op::create(t, sum.getType(), sum);
    Value result = arith::MulFOp::create(t, outputs, t.spread(inverse, widthOf(outputs)));
    return t.math().cast(t.select(seen, result, t.real(0)), ElementType::F32, type);
  }

  Thread &t;
  double exponentFactor;
};

/// Emits the launch that passes over the keys.
class AttentionEmitter {
public:
  AttentionEmitter(KernelCode &code, const AttentionKernel &kernel, const AttentionPlan &plan)
      : k(kernel), plan(plan), resultSlot(code.bufferCount - 1),
        t(code, isHalf(k.type) ? "attention_mma" : "attention_fma",
          k.batch * k.keyHeads * plan.splits * plan.rowTiles, plan.threads(), plan.residentBlocks),
        softmax{t, plan.exponentFactor},
        products(isHalf(k.type) ? tensorCoreProducts(t, plan) : fmaProducts(t, plan)) {
    // Under a causal mask the last rows have the most to do, so they start first.
    firstRow = (Index(plan.rowTiles - 1) - t.blockId() % plan.rowTiles) * plan.rowsPerBlock;
    const Index rest = t.blockId() / plan.rowTiles;
    split = rest % plan.splits;
    keyHead = rest / plan.splits % k.keyHeads;
    batch = rest / plan.splits / k.keyHeads;
  }

  void emit() {
    // For each row: its largest score, the thread's share of the sum of weights, then its outputs.
    Fragment state(products->rows.size(), Values(products->columns.size() + 2, t.real(0)));
    for (Values &row : state)
      row[0] = t.real(-kInfinity);
    if (k.keys > 0)
      state = passOverKeys(state);
    for (size_t r = 0; r < state.size(); ++r)
      storeRow(firstRow + products->rows[r], state[r]);
  }

private:
  Fragment passOverKeys(const Fragment &initial) {
    const SharedTile query = allocateTile(plan.rowsPerBlock, plan.depth);
    const SharedTile key = allocateTile(plan.keysPerTile, plan.depth);
    const SharedTile value = allocateTile(plan.keysPerTile, plan.valueDepth);
    const Index firstTile = split * plan.tilesPerSplit;
    const Index endKey = visibleKeys(firstRow + (plan.rowsPerBlock - 1));
    const Index endTile =
        min((endKey + (plan.keysPerTile - 1)) / plan.keysPerTile, firstTile + plan.tilesPerSplit);
    auto copyKeys = [&](const SharedTile &tile, int slot, int64_t depth, const Index &index) {
      const Index firstKey = index * plan.keysPerTile;
      const Index first = (batch * k.keys + firstKey) * k.keyHeads + keyHead;
      copyTile(tile, slot, depth, [&](const Index &row) {
        return std::pair(first + row * k.keyHeads, t.less(firstKey + row, endKey));
      });
    };

    t.when(t.less(firstTile, endTile), [&] {
      copyTile(query, 0, k.depth, [&](const Index &row) {
        return std::pair(resultRow(firstRow + row), t.less(firstRow + row, plan.rows));
      });
      copyKeys(key, 1, k.depth, firstTile);
    });
    auto addTile = [&](const Index &tile, Values &carried) {
      awaitCopies();
      copyKeys(value, 2, k.valueDepth, tile);
      Fragment scores = products->scores(query, key);
      awaitCopies();
      t.when(t.less(tile + 1, endTile), [&] { copyKeys(key, 1, k.depth, tile + 1); });
      Fragment state = unflatten(carried, initial);
      addScores(maskScores(scores, tile * plan.keysPerTile), value, state);
      carried = flatten(state);
    };
    return unflatten(t.loop(firstTile, endTile, flatten(initial), addTile), initial);
  }

  Index headOf(const Index &row) { return keyHead * plan.group + row % plan.group; }

  /// Where `row` lies among the rows of the query and of the result.
  Index resultRow(const Index &row) {
    const Index query = batch * k.queries + row / plan.group;
    return query * k.heads + headOf(row);
  }

  /// How many of the first keys `row` may see.
  Index visibleKeys(const Index &row) {
    if (!k.causal)
      return k.keys;
    constexpr int64_t kFar = int64_t(1) << 61;
    // Counted from `queries` before the first key, so that it is never negative.
    Value reach = arith::AddIOp::create(
        t, t.origin(0), t.integer(std::clamp(k.causalOffset, -kFar, kFar) + 1 + k.queries, 64));
    reach = arith::MaxSIOp::create(t, reach, t.integer(0, 64));
    reach = arith::MinSIOp::create(t, reach, t.integer(k.keys + k.queries, 64));
    const Index query = min(row, plan.rows - 1) / plan.group;
    return min(Index(t, reach, k.keys + k.queries) + query - k.queries, k.keys);
  }

  SharedTile allocateTile(int64_t rows, int64_t columns) {
    SharedTile tile{{.type = k.type}, rows, columns};
    tile.data = t.allocateShared(k.type, rows * tile.pitch());
    return tile;
  }

  /// Starts to fill `tile` from buffer `slot`, whose rows have `depth` elements. `locate` gives the
  /// buffer's row for a row of the tile, and whether it exists. The rest becomes zeros.
  void copyTile(const SharedTile &tile, int slot, int64_t depth,
                function_ref<std::pair<Index, Condition>(const Index &)> locate) {
    const int64_t widest = kAccessBytes / byteWidth(k.type);
    const int64_t lanes = std::gcd(depth, widest);
    const int64_t across = std::min(powerAbove(ceilDiv(tile.columns, lanes)), kWarpSize);
    const int64_t down = t.blockSize() / across;
    const Index myRow = t.id() / across;
    const Index myColumn = t.id() % across * lanes;
    auto copyRows = [&](const Index &step) {
      const Index row = myRow + step * down;
      const auto [source, exists] = locate(row);
      for (int64_t first = 0; first < tile.columns; first += across * lanes) {
        const Index column = myColumn + first;
        const Condition inRows = t.less(row, tile.rows);
        t.when(t.both(inRows, t.less(column, tile.columns)), [&] {
          const Pointer from = t.advance(t.buffer(slot, k.type, true), source * depth + column);
          const Pointer to = tile.at(t, row, column);
          copyOrZero(from, to, lanes, t.both(exists, t.less(column, depth)));
        });
      }
    };
    const int64_t steps = ceilDiv(tile.rows, down);
    if (lanes == widest && steps <= 8) {
      for (int64_t step = 0; step < steps; ++step)
        copyRows(step);
    } else {
      t.loop(0, steps, {}, [&](const Index &step, Values &) { copyRows(step); });
    }
  }

  void copyOrZero(Pointer from, Pointer to, int64_t lanes, Condition exists) {
    const int64_t bytes = lanes * byteWidth(k.type);
    if (bytes < 4) // too narrow for an asynchronous copy
      return t.store(to,
                     t.when(exists, {t.integer(0, 16)}, [&] { return Values{t.load(from)}; })[0]);
    using Cache = NVVM::LoadCacheModifierKind;
    NVVM::CpAsyncOp::create(t, to.address, from.address, bytes,
                            bytes == kAccessBytes ? Cache::CG : Cache::CA,
                            exists ? t.select(exists, t.integer(bytes), t.integer(0)) : Value());
  }

  /// After this every copy has arrived, and every thread is done with the tile that it read before.
  void awaitCopies() {
    NVVM::CpAsyncCommitGroupOp::create(t);
    NVVM::CpAsyncWaitGroupOp::create(t, 0);
    t.barrier();
  }

  Fragment maskScores(Fragment scores, const Index &firstKey) {
    if (plan.scalesEarly)
      for (Values &row : scores)
        for (Value &score : row)
          score = arith::MulFOp::create(t, score, t.real(k.scale));
    if (!k.maskStrides.empty())
      for (size_t r = 0; r < scores.size(); ++r)
        applyMask(min(firstRow + products->rows[r], plan.rows - 1), firstKey, scores[r]);
    if (!k.causal && k.keys % plan.keysPerTile == 0)
      return scores;

    // Only tiles at the end of the keys, or on the diagonal, pay for the comparisons.
    const Condition onEdge = t.less(visibleKeys(firstRow), firstKey + plan.keysPerTile);
    auto hideBeyondEdge = [&] {
      Values visible;
      for (size_t r = 0; r < scores.size(); ++r) {
        const Index end = visibleKeys(firstRow + products->rows[r]) - firstKey;
        for (auto [key, score] : llvm::zip_equal(products->keys, scores[r]))
          visible.push_back(t.select(t.less(key, end), score, t.real(-kInfinity)));
      }
      return visible;
    };
    return unflatten(t.when(onEdge, flatten(scores), hideBeyondEdge), scores);
  }

  /// `entry` is an i1, or an f32 to add. Adding minus infinity would not hide a NaN or infinity.
  Value maskScore(Value score, Value entry) {
    if (k.maskType == ElementType::I1)
      return t.select(entry, score, t.real(-kInfinity));
    Value isHidden = t.math().apply(Opcode::Eq, ElementType::F32, {entry, t.real(-kInfinity)});
    return t.select(isHidden, entry, arith::AddFOp::create(t, score, entry));
  }

  void applyMask(const Index &row, const Index &firstKey, Values &scores) {
    const std::vector<int64_t> &strides = k.maskStrides;
    int64_t lanes = strides[3] == 1 ? products->keyRun : 1;
    for (int64_t multiple : {strides[0], strides[1], strides[2], k.keys})
      lanes = std::gcd(lanes, multiple);
    Pointer mask = t.advance(t.buffer(3, k.maskType, true), batch * strides[0]);
    mask = t.advance(mask, headOf(row) * strides[1] + row / plan.group * strides[2]);
    for (size_t first = 0; first < scores.size(); first += lanes) {
      const Index key = min(firstKey + products->keys[first], k.keys - lanes);
      Value packet = t.load(t.advance(mask, key * strides[3]), lanes);
      if (isHalf(k.maskType))
        packet = t.math().cast(packet, k.maskType, ElementType::F32);
      for (int64_t i = 0; i < lanes; ++i)
        scores[first + i] = maskScore(scores[first + i], t.lane(packet, i));
    }
  }

  template <typename Op>
  Value combineInTeam(Value value) {
    for (int64_t distance = 1; distance < plan.team; distance *= 2)
      value = Op::create(t, value, t.shuffle(NVVM::ShflKind::bfly, value, distance));
    return value;
  }

  /// The maximum passes over a NaN, which still reaches the result through its weight.
  void addScores(Fragment scores, const SharedTile &value, Fragment &state) {
    Fragment outputs;
    for (auto [row, rowScores] : llvm::zip_equal(state, scores)) {
      Value largest = row[0];
      for (Value score : rowScores)
        largest = arith::MaxNumFOp::create(t, largest, score);
      largest = combineInTeam<arith::MaxNumFOp>(largest);
      Value reference = softmax.reference(largest);
      Value decay = softmax.weight(std::exchange(row[0], largest), reference);
      for (Value &sum : llvm::drop_begin(row))
        sum = arith::MulFOp::create(t, sum, decay);
      for (Value &score : rowScores) {
        score = softmax.weight(score, reference);
        row[1] = arith::AddFOp::create(t, row[1], score);
      }
      outputs.emplace_back(llvm::drop_begin(row, 2));
    }
    products->accumulate(scores, value, outputs);
    for (auto [row, rowOutputs] : llvm::zip_equal(state, outputs))
      llvm::copy(rowOutputs, row.begin() + 2);
  }

  void storeRow(const Index &row, ArrayRef<Value> state) {
    Value sum = combineInTeam<arith::AddFOp>(state[1]);
    t.when(t.less(row, plan.rows), [&] {
      const bool partial = plan.splits > 1;
      const Index place = resultRow(row) * plan.splits + split;
      if (partial)
        t.when(t.less(t.id() % plan.team, 1), [&] {
          const Pointer statistics = t.workspace(plan.partialStatistics, ElementType::F32);
          const Pointer mine = t.advance(statistics, place * 2);
          t.store(mine, t.pack({state[0], sum}));
        });
      Pointer target = partial ? t.workspace(plan.partialOutputs, ElementType::F32)
                               : t.buffer(resultSlot, k.type, false);
      target = t.advance(target, place * k.valueDepth);
      const int64_t lanes = std::gcd(products->columnRun, k.valueDepth);
      for (size_t c = 0; c < products->columns.size(); c += lanes) {
        Value packet = t.pack(state.slice(2 + c, lanes));
        if (!partial)
          packet = softmax.normalise(packet, sum, k.type);
        const Index &column = products->columns[c];
        t.when(t.less(column, k.valueDepth), [&] { t.store(t.advance(target, column), packet); });
      }
    });
  }

  const AttentionKernel &k;
  const AttentionPlan &plan;
  size_t resultSlot;
  Thread t;
  Softmax softmax;
  std::unique_ptr<AttentionProducts> products;
  /// The block's share.
  Index batch, keyHead, split, firstRow;
};

/// One thread for each element of the result.
void emitMerge(KernelCode &code, const AttentionKernel &k, const AttentionPlan &plan) {
  const int64_t elements = resultRows(k) * k.valueDepth;
  Thread t(code, "attention_merge", ceilDiv(elements, kBlockThreads), kBlockThreads);
  const Softmax softmax{t, plan.exponentFactor};
  const Index element = t.blockId() * kBlockThreads + t.id();
  t.when(t.less(element, elements), [&] {
    const Index first = element / k.valueDepth * plan.splits;
    const Pointer statistics = t.workspace(plan.partialStatistics, ElementType::F32);
    const Pointer outputs =
        t.advance(t.workspace(plan.partialOutputs, ElementType::F32), element % k.valueDepth);
    Values pairs;
    Value largest = t.real(-kInfinity);
    for (int64_t split = 0; split < plan.splits; ++split) {
      pairs.push_back(t.load(t.advance(statistics, (first + split) * 2), 2));
      largest = arith::MaxNumFOp::create(t, largest, t.lane(pairs.back(), 0));
    }
    Value reference = softmax.reference(largest);
    Value sum = t.real(0);
    Value output = sum;
    for (int64_t split = 0; split < plan.splits; ++split) {
      Value weight = softmax.weight(t.lane(pairs[split], 0), reference);
      Value part = t.load(t.advance(outputs, (first + split) * k.valueDepth));
      sum = LLVM::FMAOp::create(t, t.lane(pairs[split], 1), weight, sum);
      output = LLVM::FMAOp::create(t, part, weight, output);
    }
    const Pointer result = t.advance(t.buffer(code.bufferCount - 1, k.type, false), element);
    t.store(result, softmax.normalise(output, sum, k.type));
  });
}

} // namespace

void emitAttention(KernelCode &code, const AttentionKernel &kernel) {
  const AttentionPlan plan = planAttention(code, kernel);
  AttentionEmitter(code, kernel, plan).emit();
  if (plan.splits > 1)
    emitMerge(code, kernel, plan);
}

} // namespace meshfuse::codegen::cuda
