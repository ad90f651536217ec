// The gradients of attention. With P the softmax, G the gradient for the result and D that for the
// scores:
//
//   for each group of tiles of rows of one key head: copy and transpose the queries and G
//     for each block of keys, for each tile: scores; update the softmax; keep the first weights
//     for each block of keys, for each tile:
//       P from the weights, kept or computed again; D = P * (values * G - mean)
//       for the queries += keys' * D;  for the keys += D * queries;  for the values += P * G
//
// A work item takes the groups of a key head, or a part of them. It sums the gradients for the keys
// and values in the workspace, in F32, and a second launch adds the parts and rounds them.

#include "Attention.h"
#include "AttentionTiles.h"

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

/// A group stays in the second cache.
constexpr int64_t kMostGroupBytes = int64_t{384} << 10;
/// A tile keeps the weights of so many keys, which saves them one product of six.
constexpr int64_t kMostKeptKeys = 256;
/// With fewer key heads than this in the whole batch, several work items share each.
constexpr int64_t kLeastItems = 8;
/// The rows of a head are too far apart for the processor to prefetch them itself.
constexpr int64_t kRowsAhead = 8;

/// The workspace holds sums for each batch, key head, part and key: those for the key, padded, and
/// then those for the value.
class KeySumsEmitter : public TileEmitter {
public:
  using TileEmitter::TileEmitter;

  int64_t workspaceBytes() const {
    return allKeyHeads * parts * paddedKeys * sumsLength * byteWidth(ElementType::F32);
  }

protected:
  /// `head` counts the key heads of the whole batch.
  Matrix sumsOf(Index head, Index part) {
    return from({workspace, sumsLength}, (head * parts + part) * paddedKeys);
  }
  Value outputBuffer() const { return buffers[3]; }
  Value gradientBuffer() const { return buffers[4]; }
  Value resultBuffer(size_t operand) const { return buffers[buffers.size() - 3 + operand]; }

  const int64_t allKeyHeads = kernel.batch * kernel.keyHeads;
  const int64_t paddedKeys = llvm::alignTo(kernel.keys, registers.height);
  const int64_t valueColumn = padded(kernel.depth);
  const int64_t sumsLength = valueColumn + padded(kernel.valueDepth);
  const int64_t keptKeys = std::min(paddedKeys, kMostKeptKeys);
  const bool keepsAll = keptKeys == paddedKeys;
  const int64_t weightBlocks = llvm::divideCeilSigned(keptKeys, kBlockKeys) + (keepsAll ? 0 : 1);

  /// What follows the queries in a tile's state: G, the sums for the queries, the mean of each
  /// row's gradients for P, the room of `rowsOf`, and blocks of weights, each with the largest
  /// scores that they are relative to. The blocks that are not kept take turns in the last.
  const int64_t gradientsRow = kQueries + padded(kernel.depth);
  const int64_t sumsRow = gradientsRow + padded(kernel.valueDepth);
  const int64_t meansRow = sumsRow + padded(kernel.depth);
  const int64_t rowsRow = meansRow + 1;
  const int64_t weightsRow = rowsRow + sumsLength;
  const int64_t stateRows = weightsRow + weightBlocks * (kBlockKeys + 1);

  const int64_t tileBytes = stateRows * tileRows * byteWidth(ElementType::F32);
  const int64_t groups = llvm::divideCeilSigned(tiles, kMostGroupBytes / tileBytes);
  const int64_t parts = std::min(groups, llvm::divideCeilSigned(kLeastItems, allKeyHeads));
};

class GradientEmitter : public KeySumsEmitter {
public:
  using KeySumsEmitter::KeySumsEmitter;

private:
  /// Neighbouring tiles, which share each copy of a block.
  struct Group {
    Index head;
    Index firstTile;
    Index tileCount;
  };
  /// Works on `count` keys of a block, of which some row of the tile sees one.
  using Visit = function_ref<void(const Tile &, Index firstKey, Index count, Value isBiased)>;

  int64_t countItems() const override { return allKeyHeads * parts; }
  void allocateStack() override;
  void emitItem(Index item) override;

  Tile tileOf(const Group &group, Index index) {
    return makeTile(group.head / kernel.keyHeads, group.head % kernel.keyHeads,
                    group.firstTile + index, from(states, index * stateRows));
  }
  /// By row: the scaled query, and from `valueColumn` on G.
  Matrix rowsOf(const Tile &tile) { return {from(tile.state, rowsRow).base, sumsLength}; }
  /// By key, then row. The largest scores follow as one more key.
  Matrix weightsOf(const Tile &tile, Index firstKey) {
    return from(tile.state,
                weightsRow + min(firstKey / kBlockKeys, weightBlocks - 1) * (kBlockKeys + 1));
  }
  /// `x` if it is finite, and otherwise some number that is.
  static Formula makeFinite(Formula x) {
    Formula raised = larger(x, -FLT_MAX);
    return select(raised < FLT_MAX, raised, FLT_MAX);
  }

  void stageGradient(const Tile &tile, Index row);
  void startTile(const Tile &tile);
  void copyBlock(const Tile &tile, Index firstKey, bool isWhole);
  Values summarize(const Tile &tile, Index firstKey, Index count, bool isSecond);
  void sweepBlocks(const Group &group, bool isSecond, Visit visit);
  void weighKeys(const Tile &tile, const Matrix &weights, Index count, Value isBiased);
  void weighAgain(const Tile &tile, const Matrix &weights, Index count, Value isBiased);
  void differentiateSoftmax(const Tile &tile, const Matrix &weights, Index count);
  void addForQueries(const Tile &tile, Index count);
  void addForKeys(const Tile &tile, Index count, const Matrix &byKey, const Matrix &sums,
                  int64_t firstColumn, int64_t columns);
  void finishTile(const Tile &tile);
  void emitGroup(const Group &group, const Matrix &sums);

  Matrix states;
  /// D, by key and then row.
  Matrix forScores;
  /// Keys and queries that multiply D are made finite, or a hidden pair would give NaN. A visible
  /// pair still does, through its score.
  Matrix finiteKeys;
};

void GradientEmitter::allocateStack() {
  allocateBlock();
  states = allocate(llvm::divideCeilSigned(tiles, groups) * stateRows, tileRows);
  forScores = allocate(kBlockKeys, tileRows);
  finiteKeys = hides ? allocate(kBlockKeys, kernel.depth) : keys;
}

/// Copies a row's G. Its mean is G times the result, summed over the depth.
void GradientEmitter::stageGradient(const Tile &tile, Index row) {
  Value gradient = rowAt(gradientBuffer(), rowIn(tile, row), kernel.valueDepth);
  Value output = rowAt(outputBuffer(), rowIn(tile, row), kernel.valueDepth);
  Matrix target = from(rowsOf(tile), row, valueColumn);
  Values sums = foldVectors(
      kernel.valueDepth, {splat(0, lanes).value()},
      [&](Index column, int64_t count, const Values &carried) {
        Formula vector = read(gradient, column, count);
        store(target, 0, column, vector);
        return Values{multiplyAdd(vector, read(output, column, count), real(carried[0])).value()};
      });
  store(tile.state, meansRow, row, reduce(Reduction::Sum, sums[0]));
}

void GradientEmitter::startTile(const Tile &tile) {
  Matrix rows = rowsOf(tile);
  repeat(tileRows, 1, [&](Index row) {
    Row ahead = rowOf(tile.batch, tile.keyHead, tile.firstRow + row + kRowsAhead);
    prefetch(rowAt(buffers[0], ahead, kernel.depth), kernel.depth);
    for (Value buffer : {outputBuffer(), gradientBuffer()})
      prefetch(rowAt(buffer, ahead, kernel.valueDepth), kernel.valueDepth);
    stageQuery(rowIn(tile, row), from(rows, row));
    stageGradient(tile, row);
  });
  transposeInto(from(tile.state, kQueries), rows, tileRows, sumsLength);
  if (hides)
    repeat(tileRows, 1, [&](Index row) {
      forEachVector(kernel.depth, [&](Index column, int64_t) {
        store(rows, row, column, makeFinite(load(rows, row, column, lanes)));
      });
    });
  startSoftmax(tile);
  clearRows(from(tile.state, sumsRow), padded(kernel.depth));
}

/// Copies the keys, and if `isWhole` what else the gradients need.
void GradientEmitter::copyBlock(const Tile &tile, Index firstKey, bool isWhole) {
  repeat(min(kernel.keys - firstKey, kBlockKeys), 1, [&](Index line) {
    Index ahead = firstKey + line + kRowsAhead;
    Value key = keyAt(tile.batch, firstKey + line, tile.keyHead);
    prefetch(keyAt(tile.batch, ahead, tile.keyHead), kernel.depth);
    forEachVector(kernel.depth, [&](Index column, int64_t count) {
      Formula vector = read(key, column, count);
      store(keys, line, column, vector);
      if (isWhole && hides)
        store(finiteKeys, line, column, makeFinite(vector));
    });
    if (!isWhole)
      return;
    Value value = valueAt(tile.batch, firstKey + line, tile.keyHead);
    prefetch(valueAt(tile.batch, ahead, tile.keyHead), kernel.valueDepth);
    forEachVector(kernel.valueDepth, [&](Index column, int64_t count) {
      store(values, line, column, read(value, column, count));
    });
  });
}

/// As `summarizeBiases`. The second sweep needs no biases for the weights that were kept.
Values GradientEmitter::summarize(const Tile &tile, Index firstKey, Index count, bool isSecond) {
  auto fully = [&] { return summarizeBiases(tile, firstKey, count); };
  if (!isSecond || !kernel.maskStrides.empty())
    return fully();
  auto byReach = [&] { return Values{less(0, count), math.integer(b.getI1Type(), 0)}; };
  return keepsAll ? byReach() : emitIf(b, less(firstKey, keptKeys), byReach, fully);
}

/// The first tile that sees a key of a block copies it.
void GradientEmitter::sweepBlocks(const Group &group, bool isSecond, Visit visit) {
  repeat(reachOfTile(tileOf(group, group.tileCount - 1)), kBlockKeys, [&](Index firstKey) {
    Values needed = {math.integer(b.getI1Type(), 1)};
    fold(group.tileCount, 1, needed, [&](Index index, const Values &needsCopy) {
      Tile tile = tileOf(group, index);
      Index count = countReached(tile, firstKey);
      Values summary = summarize(tile, firstKey, count, isSecond);
      auto work = [&] {
        emitWhen(b, needsCopy[0], [&] { copyBlock(tile, firstKey, isSecond); });
        visit(tile, firstKey, count, summary[1]);
        return Values{math.integer(b.getI1Type(), 0)};
      };
      return emitIf(b, summary[0], work, [&] { return needsCopy; });
    });
  });
}

void GradientEmitter::weighKeys(const Tile &tile, const Matrix &weights, Index count,
                                Value isBiased) {
  updateSoftmax(tile, weights, count, scoreKeys(tile, count, isBiased));
  storeTile(weights, kBlockKeys, loadTile(tile.state, kLargest));
}

/// Leaves the same as `weighKeys`, once the softmax has seen all keys.
void GradientEmitter::weighAgain(const Tile &tile, const Matrix &weights, Index count,
                                 Value isBiased) {
  scoreKeys(tile, count, isBiased);
  Values largest = loadTile(tile.state, kLargest);
  repeat(count, 1,
         [&](Index key) { storeTile(weights, key, weighTile(loadTile(scores, key), largest)); });
  storeTile(weights, kBlockKeys, largest);
}

/// Puts P in `scores`, and turns the gradients for P into D. Both are 0 where the weight is, as for
/// a hidden pair, and from `count` up to a whole register block.
void GradientEmitter::differentiateSoftmax(const Tile &tile, const Matrix &weights, Index count) {
  Values decays = weighTile(loadTile(weights, kBlockKeys), loadTile(tile.state, kLargest));
  Values totals = loadTile(tile.state, kTotal);
  Values means = loadTile(tile.state, meansRow);
  Values factors =
      mapTile([&](int64_t vector) { return real(decays[vector]) / real(totals[vector]); });
  repeat(count, 1, [&](Index key) {
    Values weight = loadTile(weights, key);
    Values incoming = loadTile(forScores, key);
    auto weighed = [&](int64_t vector, Formula factor) {
      return select(real(weight[vector]) == 0, 0, real(weight[vector]) * factor);
    };
    storeTile(scores, key,
              mapTile([&](int64_t vector) { return weighed(vector, real(factors[vector])); }));
    storeTile(forScores, key, mapTile([&](int64_t vector) {
                return weighed(vector, real(factors[vector]) *
                                           (real(incoming[vector]) - real(means[vector])));
              }));
  });
  for (const Matrix &matrix : {scores, forScores})
    clearRows(from(matrix, count), registers.height - 1 - (count - 1) % registers.height);
}

void GradientEmitter::addForQueries(const Tile &tile, Index count) {
  repeat(kernel.depth, registers.height, [&](Index column) {
    Matrix block = from(finiteKeys, 0, column);
    Matrix sums = from(tile.state, sumsRow + column);
    multiply(
        count, [&](Index key, int64_t line) { return load(block, key, line, kScalar); }, forScores,
        registers.vectors,
        [&](int64_t line, const Values &added) {
          Values old = loadTile(sums, line);
          storeTile(sums, line, mapTile([&](int64_t vector) {
                      return real(old[vector]) + real(added[vector]);
                    }));
        });
  });
}

/// Adds `byKey * rowsOf(tile)` to `sums`, in some of their columns. Here vectors run along the
/// depth.
void GradientEmitter::addForKeys(const Tile &tile, Index count, const Matrix &byKey,
                                 const Matrix &sums, int64_t firstColumn, int64_t columns) {
  auto addColumns = [&](Index column, int64_t vectors) {
    Matrix factors = from(rowsOf(tile), 0, column);
    repeat(count, registers.height, [&](Index key) {
      Matrix lines = from(byKey, key);
      Matrix target = from(sums, key, column);
      multiply(
          countRowsIn(tile),
          [&](Index row, int64_t line) { return load(lines, line, row, kScalar); }, factors,
          vectors,
          [&](int64_t line, const Values &added) {
            for (int64_t vector = 0; vector < vectors; ++vector)
              store(target, line, vector * lanes,
                    load(target, line, vector * lanes, lanes) + real(added[vector]));
          });
    });
  };
  int64_t step = registers.vectors * lanes;
  int64_t whole = columns / step * step;
  repeat(whole, step, [&](Index column) { addColumns(firstColumn + column, registers.vectors); });
  if (whole < columns)
    addColumns(firstColumn + whole, (columns - whole) / lanes);
}

void GradientEmitter::finishTile(const Tile &tile) {
  transposeInto(staged, from(tile.state, sumsRow), kernel.depth, tileRows);
  repeat(countRowsIn(tile), 1, [&](Index row) {
    Value result = rowAt(resultBuffer(0), rowIn(tile, row), kernel.depth);
    forEachVector(kernel.depth, [&](Index column, int64_t count) {
      write(result, column, count, load(staged, row, column, lanes) * kernel.scale);
    });
  });
}

void GradientEmitter::emitGroup(const Group &group, const Matrix &sums) {
  repeat(group.tileCount, 1, [&](Index index) { startTile(tileOf(group, index)); });
  sweepBlocks(group, false, [&](const Tile &tile, Index firstKey, Index count, Value isBiased) {
    weighKeys(tile, weightsOf(tile, firstKey), count, isBiased);
  });
  sweepBlocks(group, true, [&](const Tile &tile, Index firstKey, Index count, Value isBiased) {
    Matrix weights = weightsOf(tile, firstKey);
    if (!keepsAll)
      emitWhen(b, less(keptKeys - 1, firstKey),
               [&] { weighAgain(tile, weights, count, isBiased); });
    multiplyBlock(forScores, values, count, kernel.valueDepth, from(tile.state, gradientsRow));
    differentiateSoftmax(tile, weights, count);
    addForQueries(tile, count);
    addForKeys(tile, count, forScores, from(sums, firstKey), 0, valueColumn);
    addForKeys(tile, count, scores, from(sums, firstKey), valueColumn, sumsLength - valueColumn);
  });
  repeat(group.tileCount, 1, [&](Index index) { finishTile(tileOf(group, index)); });
}

void GradientEmitter::emitItem(Index item) {
  Index head = item / parts;
  Index part = item % parts;
  Matrix sums = sumsOf(head, part);
  repeat(paddedKeys, 1, [&](Index key) {
    forEachVector(sumsLength,
                  [&](Index column, int64_t) { store(sums, key, column, splat(0, lanes)); });
  });
  // Parts take groups in turn, so that a causal mask leaves them similar work.
  repeat(groups - part, parts, [&](Index first) {
    Index index = first + part;
    Index firstTile = index * tiles / groups;
    emitGroup({head, firstTile, (index + 1) * tiles / groups - firstTile}, sums);
  });
}

/// A work item writes the gradients for one key and value of one key head.
class KeyMergeEmitter : public KeySumsEmitter {
public:
  using KeySumsEmitter::KeySumsEmitter;

private:
  int64_t countItems() const override { return allKeyHeads * kernel.keys; }
  void allocateStack() override {}

  void emitItem(Index item) override {
    Index head = item / kernel.keys;
    Index key = item % kernel.keys;
    auto merge = [&](Value buffer, int64_t firstColumn, int64_t depth) {
      Value result = keyRowAt(buffer, head / kernel.keyHeads, key, head % kernel.keyHeads, depth);
      forEachVector(depth, [&](Index column, int64_t count) {
        Formula sum = load(sumsOf(head, 0), key, firstColumn + column, lanes);
        for (int64_t part = 1; part < parts; ++part)
          sum = sum + load(sumsOf(head, part), key, firstColumn + column, lanes);
        write(result, column, count, sum);
      });
    };
    merge(resultBuffer(1), 0, kernel.depth);
    merge(resultBuffer(2), valueColumn, kernel.valueDepth);
  }
};

} // namespace

GeneratedKernel emitAttentionGradient(ImplicitLocOpBuilder &builder, const std::string &name,
                                      const AttentionKernel &kernel, const Processor &processor) {
  GradientEmitter gradients(builder, kernel, processor);
  return {.launches = {gradients.emitLaunch(name),
                       KeyMergeEmitter(builder, kernel, processor).emitLaunch(name + ".merge")},
          .workspaceBytes = gradients.workspaceBytes(),
          .originCount = 1};
}

} // namespace meshfuse::codegen::cpu
