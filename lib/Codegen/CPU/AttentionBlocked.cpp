// Attention for many queries, with the lanes of a vector across rows:
//
//   for each work item, a few tiles of rows of one key head: transpose the queries
//     for each block of keys: copy the keys and values to the stack
//       for each tile: scores = keys * queries; update the softmax; sums += values' * weights
//     transpose the sums back
//
// Both products then multiply single elements of the block by vectors of the tile, so keys and
// values are never transposed. Scores become weights in place.

#include "Attention.h"
#include "AttentionTiles.h"
#include "Lanes.h"

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

/// Enough to make copying a block cheap beside using it.
constexpr int64_t kMostItemRows = 192;

class BlockedEmitter : public TileEmitter {
public:
  using TileEmitter::TileEmitter;

private:
  int64_t countItems() const override { return kernel.batch * kernel.keyHeads * itemsPerKeyHead; }
  void allocateStack() override;
  void emitItem(Index item) override;

  /// In a tile's state, its sums follow its queries.
  int64_t sumsRow() const { return kQueries + padded(kernel.depth); }
  int64_t stateRows() const { return sumsRow() + padded(kernel.valueDepth); }

  void startTile(const Tile &tile);
  Value copyBlock(const Tile &tile, Index firstKey);
  void addValues(const Tile &tile, Index count, const Values &decays);
  void addVisibleValues(const Tile &tile, Index count, const Values &decays);
  void attend(const Tile &tile, Index count, Value isBiased, Value isFinite);
  Values visitBlock(const Tile &tile, Index firstKey, const Values &copied);
  void finishTile(const Tile &tile);

  const int64_t itemsPerKeyHead = llvm::divideCeilSigned(tiles, kMostItemRows / tileRows);
  Matrix states;
};

void BlockedEmitter::allocateStack() {
  allocateBlock();
  states = allocate(llvm::divideCeilSigned(tiles, itemsPerKeyHead) * stateRows(), tileRows);
}

void BlockedEmitter::startTile(const Tile &tile) {
  repeat(tileRows, 1, [&](Index row) { stageQuery(rowIn(tile, row), from(staged, row)); });
  transposeInto(from(tile.state, kQueries), staged, tileRows, kernel.depth);
  startSoftmax(tile);
  clearRows(from(tile.state, sumsRow()), padded(kernel.valueDepth));
}

/// Gives whether all its values are finite.
Value BlockedEmitter::copyBlock(const Tile &tile, Index firstKey) {
  Index count = min(kernel.keys - firstKey, kBlockKeys);
  // A finite number minus itself has no bit set.
  Values bits = {splat(0, lanes).as(ElementType::I32).value()};
  bits = fold(count, 1, bits, [&](Index line, const Values &before) {
    Value key = keyAt(tile.batch, firstKey + line, tile.keyHead);
    Value value = valueAt(tile.batch, firstKey + line, tile.keyHead);
    prefetch(keyAt(tile.batch, firstKey + line + kBlockKeys / 4, tile.keyHead), kernel.depth);
    prefetch(valueAt(tile.batch, firstKey + line + kBlockKeys / 4, tile.keyHead),
             kernel.valueDepth);
    forEachVector(kernel.depth, [&](Index column, int64_t width) {
      store(keys, line, column, read(key, column, width));
    });
    return foldVectors(
        kernel.valueDepth, before, [&](Index column, int64_t width, const Values &carried) {
          Formula vector = read(value, column, width);
          store(values, line, column, vector);
          Formula residue =
              real(math.apply(Opcode::Sub, ElementType::F32, {vector.value(), vector.value()}));
          return Values{
              (residue.as(ElementType::I32) | Formula(math, ElementType::I32, carried[0])).value()};
        });
  });
  return allLanes(b, (Formula(math, ElementType::I32, bits[0]) == 0).value());
}

void BlockedEmitter::addValues(const Tile &tile, Index count, const Values &decays) {
  repeat(kernel.valueDepth, registers.height, [&](Index column) {
    Matrix block = from(values, 0, column);
    Matrix sums = from(tile.state, sumsRow() + column);
    multiply(
        count, [&](Index key, int64_t line) { return load(block, key, line, kScalar); }, scores,
        registers.vectors,
        [&](int64_t line, const Values &added) {
          Values old = loadTile(sums, line);
          storeTile(sums, line, mapTile([&](int64_t vector) {
                      return multiplyAdd(real(old[vector]), real(decays[vector]),
                                         real(added[vector]));
                    }));
        });
  });
}

/// The slow form of `addValues`, for values that a weight of 0 would not cancel.
void BlockedEmitter::addVisibleValues(const Tile &tile, Index count, const Values &decays) {
  repeat(kernel.valueDepth, 1, [&](Index column) {
    Values old = loadTile(tile.state, sumsRow() + column);
    old = mapTile([&](int64_t vector) { return real(old[vector]) * real(decays[vector]); });
    Values sums = fold(count, 1, old, [&](Index key, const Values &carried) {
      Formula value = spread(load(values, key, column, kScalar));
      Values added = loadTile(biases, key);
      Values weights = loadTile(scores, key);
      return mapTile([&](int64_t vector) {
        return multiplyAdd(select(real(added[vector]) == -HUGE_VAL, 0, value),
                           real(weights[vector]), real(carried[vector]));
      });
    });
    storeTile(tile.state, sumsRow() + column, sums);
  });
}

void BlockedEmitter::attend(const Tile &tile, Index count, Value isBiased, Value isFinite) {
  Values decays = updateSoftmax(tile, scores, count, scoreKeys(tile, count, isBiased));
  if (!hides)
    return addValues(tile, count, decays);

  // As an I1, "finite < biased" holds only if the tile is biased and the block is not finite.
  Value needsCare = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, isFinite, isBiased);
  emitWhen(
      b, needsCare, [&] { addVisibleValues(tile, count, decays); },
      [&] { addValues(tile, count, decays); });
}

/// `copied` is whether the block is on the stack, and whether it is finite. The first tile that
/// sees one of its keys copies it.
Values BlockedEmitter::visitBlock(const Tile &tile, Index firstKey, const Values &copied) {
  Index count = countReached(tile, firstKey);
  Values summary = summarizeBiases(tile, firstKey, count);
  auto unchanged = [&] { return copied; };
  auto visit = [&] {
    Values now = emitIf(b, copied[0], unchanged, [&] {
      return Values{math.integer(b.getI1Type(), 1), copyBlock(tile, firstKey)};
    });
    attend(tile, count, summary[1], now[1]);
    return now;
  };
  return emitIf(b, summary[0], visit, unchanged);
}

void BlockedEmitter::finishTile(const Tile &tile) {
  transposeInto(staged, from(tile.state, sumsRow()), kernel.valueDepth, tileRows);
  repeat(countRowsIn(tile), 1, [&](Index row) {
    storeResult(rowIn(tile, row), from(staged, row), load(tile.state, kTotal, row, kScalar),
                load(tile.state, kLargest, row, kScalar));
  });
}

void BlockedEmitter::emitItem(Index item) {
  Index part = item % itemsPerKeyHead;
  Index head = item / itemsPerKeyHead;
  Index firstTile = part * tiles / itemsPerKeyHead;
  Index tileCount = (part + 1) * tiles / itemsPerKeyHead - firstTile;
  Index batch = head / kernel.keyHeads;
  Index keyHead = head % kernel.keyHeads;
  auto tileAt = [&](Index index) {
    return makeTile(batch, keyHead, firstTile + index, from(states, index * stateRows()));
  };

  repeat(tileCount, 1, [&](Index index) { startTile(tileAt(index)); });
  repeat(reachOfTile(tileAt(tileCount - 1)), kBlockKeys, [&](Index firstKey) {
    fold(tileCount, 1, Values(2, math.integer(b.getI1Type(), 0)),
         [&](Index index, const Values &copied) {
           return visitBlock(tileAt(index), firstKey, copied);
         });
  });
  repeat(tileCount, 1, [&](Index index) { finishTile(tileAt(index)); });
}

} // namespace

GeneratedKernel emitBlockedAttention(ImplicitLocOpBuilder &builder, const std::string &name,
                                     const AttentionKernel &kernel, const Processor &processor) {
  return {.launches = {BlockedEmitter(builder, kernel, processor).emitLaunch(name)},
          .originCount = 1};
}

} // namespace meshfuse::codegen::cpu
