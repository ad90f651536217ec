// Attention for few queries, with the lanes of a vector along the depth. A work item reads a chunk
// of the keys, and then of the values, in the order of memory, and never reads a hidden one. It
// leaves a part of each row in the workspace, and a second launch merges the parts.

#include "Attention.h"
#include "AttentionEmitter.h"

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

constexpr int64_t kChunkKeys = 128;
/// The queries, scores and sums of these stay in the nearer caches.
constexpr int64_t kMostItemRows = 64;
constexpr int64_t kPrefetchBytes = 4096;

/// The workspace holds a part for each batch, chunk, key head and row: its sums, padded, then a
/// vector that starts with its largest score and its total weight.
class PartsEmitter : public AttentionEmitter {
public:
  using AttentionEmitter::AttentionEmitter;

  int64_t workspaceBytes() const {
    return kernel.batch * chunks * kernel.keyHeads * rowsPerKeyHead * partLength *
           byteWidth(ElementType::F32);
  }

protected:
  Matrix partsOf(Index batch, Index chunk, Index keyHead) {
    return from({workspace, partLength},
                ((batch * chunks + chunk) * kernel.keyHeads + keyHead) * rowsPerKeyHead);
  }
  void clearSums(const Matrix &part) {
    forEachVector(kernel.valueDepth,
                  [&](Index column, int64_t) { store(part, 0, column, splat(0, lanes)); });
  }
  void addToSums(const Matrix &part, Formula weight,
                 function_ref<Formula(Index column, int64_t count)> vectorAt) {
    Formula factor = spread(weight);
    forEachVector(kernel.valueDepth, [&](Index column, int64_t count) {
      store(part, 0, column,
            multiplyAdd(factor, vectorAt(column, count), load(part, 0, column, lanes)));
    });
  }

  const int64_t chunks = llvm::divideCeilSigned(kernel.keys, kChunkKeys);
  const int64_t largestColumn = padded(kernel.valueDepth);
  const int64_t totalColumn = largestColumn + 1;
  const int64_t partLength = largestColumn + lanes;
};

class ChunkEmitter : public PartsEmitter {
public:
  using PartsEmitter::PartsEmitter;

private:
  struct Chunk {
    Index batch;
    Index firstKeyHead;
    Index firstKey;
    Index count;
    Matrix parts;
  };

  int64_t countItems() const override {
    return kernel.batch * chunks * (kernel.keyHeads / itemKeyHeads);
  }
  void allocateStack() override {
    queries = allocate(itemRows, kernel.depth);
    scores = allocate(itemRows, kChunkKeys);
    biases = allocate(itemRows, kChunkKeys);
  }
  void emitItem(Index item) override;

  int64_t chooseItemKeyHeads() const;
  Row rowIn(const Chunk &chunk, Index row) const {
    return rowOf(chunk.batch, chunk.firstKeyHead + row / rowsPerKeyHead, row % rowsPerKeyHead);
  }
  int64_t prefetchedKeys(int64_t depth) const {
    return llvm::divideCeilSigned(kPrefetchBytes, itemKeyHeads * depth * byteWidth(kernel.type));
  }
  void forEachVisible(const Chunk &chunk,
                      function_ref<void(Index key, Index keyHead, Index row)> body);
  Value startRow(const Chunk &chunk, Index row);
  void scoreKeys(const Chunk &chunk);
  void weighRow(const Chunk &chunk, Index row);
  void addValues(const Chunk &chunk);

  const int64_t itemKeyHeads = chooseItemKeyHeads();
  const int64_t itemRows = itemKeyHeads * rowsPerKeyHead;
  /// By row. Scores become weights in place.
  Matrix queries, scores, biases;
};

int64_t ChunkEmitter::chooseItemKeyHeads() const {
  int64_t count = std::min(kernel.keyHeads, kMostItemRows / rowsPerKeyHead);
  while (kernel.keyHeads % count != 0)
    --count;
  return count;
}

void ChunkEmitter::forEachVisible(const Chunk &chunk,
                                  function_ref<void(Index, Index, Index)> body) {
  repeat(chunk.count, 1, [&](Index key) {
    repeat(itemRows, 1, [&](Index row) {
      emitWhen(b, isVisible(load(biases, row, key, kScalar)),
               [&] { body(key, chunk.firstKeyHead + row / rowsPerKeyHead, row); });
    });
  });
}

/// Gives whether the row sees a key of the chunk.
Value ChunkEmitter::startRow(const Chunk &chunk, Index row) {
  BiasSummary summary = stageBiases(rowIn(chunk, row), chunk.firstKey, chunk.count,
                                    from(biases, row), emptySummary());
  Formula sees(math, ElementType::I1, anyBit(summary.visible));
  store(chunk.parts, row, largestColumn, select(sees, splat(kLowest, kScalar), -HUGE_VAL));
  emitWhen(b, sees.value(), [&] {
    stageQuery(rowIn(chunk, row), from(queries, row));
    clearSums(from(chunk.parts, row));
  });
  return sees.value();
}

void ChunkEmitter::scoreKeys(const Chunk &chunk) {
  forEachVisible(chunk, [&](Index key, Index keyHead, Index row) {
    Index position = chunk.firstKey + key;
    prefetch(keyAt(chunk.batch, position + prefetchedKeys(kernel.depth), keyHead), kernel.depth);
    Value pointer = keyAt(chunk.batch, position, keyHead);
    Matrix query = from(queries, row);
    // Two sums take turns, which halves the chain of dependent steps.
    Values sums = foldVectors(kernel.depth, Values(2, splat(0, lanes).value()),
                              [&](Index column, int64_t count, const Values &carried) {
                                Formula sum =
                                    multiplyAdd(read(pointer, column, count),
                                                load(query, 0, column, lanes), real(carried[0]));
                                return Values{carried[1], sum.value()};
                              });
    store(scores, row, key, reduce(Reduction::Sum, (real(sums[0]) + real(sums[1])).value()));
  });
}

void ChunkEmitter::weighRow(const Chunk &chunk, Index row) {
  Values maxima = {splat(kLowest, lanes).value()};
  maxima = fold(chunk.count, lanes, maxima, [&](Index key, const Values &carried) {
    Formula bias = load(biases, row, key, lanes);
    Formula score = select(bias == -HUGE_VAL, bias, load(scores, row, key, lanes) + bias);
    store(scores, row, key, score);
    return Values{larger(score, real(carried[0])).value()};
  });
  Formula largest = reduce(Reduction::Max, maxima[0]);
  Values totals = {splat(0, lanes).value()};
  totals = fold(chunk.count, lanes, totals, [&](Index key, const Values &carried) {
    Formula weights = weigh(load(scores, row, key, lanes), largest);
    store(scores, row, key, weights);
    return Values{(real(carried[0]) + weights).value()};
  });
  store(chunk.parts, row, largestColumn, largest);
  store(chunk.parts, row, totalColumn, reduce(Reduction::Sum, totals[0]));
}

void ChunkEmitter::addValues(const Chunk &chunk) {
  forEachVisible(chunk, [&](Index key, Index keyHead, Index row) {
    Index position = chunk.firstKey + key;
    prefetch(valueAt(chunk.batch, position + prefetchedKeys(kernel.valueDepth), keyHead),
             kernel.valueDepth);
    Value pointer = valueAt(chunk.batch, position, keyHead);
    addToSums(from(chunk.parts, row), load(scores, row, key, kScalar),
              [&](Index column, int64_t count) { return read(pointer, column, count); });
  });
}

void ChunkEmitter::emitItem(Index item) {
  int64_t groups = kernel.keyHeads / itemKeyHeads;
  Index batch = item / (groups * chunks);
  Index number = item / groups % chunks;
  Index firstKeyHead = item % groups * itemKeyHeads;
  Index firstKey = number * kChunkKeys;
  Chunk chunk = {batch, firstKeyHead, firstKey, min(kernel.keys - firstKey, kChunkKeys),
                 partsOf(batch, number, firstKeyHead)};

  Values anySees = {math.integer(b.getI1Type(), 0)};
  anySees = fold(itemRows, 1, anySees, [&](Index row, const Values &carried) {
    return Values{math.apply(Opcode::Or, ElementType::I1, {carried[0], startRow(chunk, row)})};
  });
  emitWhen(b, anySees[0], [&] {
    scoreKeys(chunk);
    repeat(itemRows, 1, [&](Index row) {
      emitWhen(b, isVisible(load(chunk.parts, row, largestColumn, kScalar)),
               [&] { weighRow(chunk, row); });
    });
    addValues(chunk);
  });
}

/// A work item is a row. Of a part that has seen no key, only the largest score is written.
class MergeEmitter : public PartsEmitter {
public:
  using PartsEmitter::PartsEmitter;

private:
  int64_t countItems() const override { return kernel.batch * kernel.keyHeads * rowsPerKeyHead; }
  void allocateStack() override { sums = allocate(1, kernel.valueDepth); }
  void emitItem(Index item) override;

  Matrix sums;
};

void MergeEmitter::emitItem(Index item) {
  Index batch = item / (kernel.keyHeads * rowsPerKeyHead);
  Index keyHead = item / rowsPerKeyHead % kernel.keyHeads;
  Index row = item % rowsPerKeyHead;
  auto partOf = [&](Index chunk) { return from(partsOf(batch, chunk, keyHead), row); };

  Values largest = {splat(-HUGE_VAL, kScalar).value()};
  largest = fold(chunks, 1, largest, [&](Index chunk, const Values &carried) {
    return Values{larger(load(partOf(chunk), 0, largestColumn, kScalar), real(carried[0])).value()};
  });
  clearSums(sums);
  Values total = {splat(0, kScalar).value()};
  total = fold(chunks, 1, total, [&](Index chunk, const Values &carried) {
    Matrix part = partOf(chunk);
    Formula own = load(part, 0, largestColumn, kScalar);
    auto add = [&] {
      Formula weight = weigh(own, real(largest[0]));
      addToSums(sums, weight, [&](Index column, int64_t) { return load(part, 0, column, lanes); });
      return Values{
          multiplyAdd(weight, load(part, 0, totalColumn, kScalar), real(carried[0])).value()};
    };
    return emitIf(b, isVisible(own), add, [&] { return carried; });
  });
  storeResult(rowOf(batch, keyHead, row), sums, real(total[0]), real(largest[0]));
}

} // namespace

GeneratedKernel emitStreamedAttention(ImplicitLocOpBuilder &builder, const std::string &name,
                                      const AttentionKernel &kernel, const Processor &processor) {
  ChunkEmitter chunks(builder, kernel, processor);
  return {.launches = {chunks.emitLaunch(name),
                       MergeEmitter(builder, kernel, processor).emitLaunch(name + ".merge")},
          .workspaceBytes = chunks.workspaceBytes(),
          .originCount = 1};
}

} // namespace meshfuse::codegen::cpu
