// A work item is one block of one matrix of the batch:
//
//   for each segment of the depth:
//     copy the block of the right factor into panels, unless it can be read where it lies
//     for each strip of rows:
//       for each tile of the strip: sum in registers, and store to the strip on the stack
//       with several segments: add the strip to its totals in F64
//       in the last segment: run the epilogue over the strip
//
// All tiles have one shape, so that the code stays small: one that would cross an edge moves back,
// and computes some sums again. The epilogue still runs once for each element.

#include "ProductEmitter.h"

#include "LaunchFunction.h"
#include "ProductTile.h"
#include "ProductWalk.h"

#include "meshfuse/Codegen/Emit/Lowering.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include <numeric>

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

using enum ElementType;

/// An epilogue hides its latencies behind several vectors, unless that makes too much code.
constexpr int64_t kEpilogueVectors = 4;
constexpr size_t kLargeEpilogueNodes = 64;
/// The launch that copies the left factor: its vectors, and the sides of a work item, which is long
/// in the direction that it reads.
constexpr int64_t kCopiedLanes = 8;
constexpr int64_t kCopiedLength = 512;
constexpr int64_t kCopiedWidth = 32;

class ProductEmitter {
public:
  ProductEmitter(ImplicitLocOpBuilder &b, const Product &product, const Processor &processor)
      : b(b), math(b, processor), memory(math), product(product), analysis(product.kernel),
        plan(planProduct(product, processor)), rows(product.extent(product.rows)),
        columns(product.extent(product.columns)), depth(product.extent(product.depth)),
        segments(llvm::divideCeilSigned(depth, plan.segment)),
        stripWidth(plan.tileColumns + plan.blockColumns), keepsAddresses(processor.isX86()) {}

  GeneratedKernel emit(const std::string &name);

private:
  /// The work item and the segment that the enclosing loops have reached.
  struct Place {
    Value batch;
    Value columnBlock;
    Value rowBlock;
    Value segment;
    /// The first column and the first index of the depth.
    Value column;
    Value start;
    TileFactor left;
    TileFactor right;
  };

  Value index(int64_t value) { return indexConstant(b, value); }
  Value apply(Opcode opcode, Value lhs, int64_t rhs) {
    return math.apply(opcode, I64, {lhs, index(rhs)});
  }
  Value scale(Value value, int64_t factor) { return addScaled(b, index(0), factor, value); }
  Value advance(Value pointer, ElementType type, int64_t stride, Value count) {
    return memory.advance(pointer, type, scale(count, stride));
  }
  Access vectorAt(Value pointer, ElementType type) const {
    return {
        .pointer = pointer, .type = type, .stride = 1, .lanes = plan.lanes, .count = plan.lanes};
  }
  Affine addressWith(std::initializer_list<std::pair<int, int64_t>> strides) const;

  int64_t layOutLeftCopy();
  int64_t emitLeftCopy(ValueRange arguments);
  void copyRight(ProductWalk &walk, const Place &place);

  void locateFactors(ProductWalk &walk, Value workspace, Place &place);
  TilePrefetch choosePrefetch(const Place &place, Value panel, Value stripInBlock);
  void sumStrip(const Place &place, Value firstRow, Value stripInBlock);
  void addToTotals(const Place &place, Value stripInBlock);
  void finishStrip(ProductWalk &walk, const Place &place, Value firstRow);
  void emitSegment(ProductWalk &walk, const Place &place);
  int64_t emitBlocks(ValueRange arguments);

  ImplicitLocOpBuilder &b;
  VectorMath math;
  Memory memory;
  const Product &product;
  KernelAnalysis analysis;
  ProductPlan plan;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t segments;
  /// A row of the strip has room before the block's first column, for a tile that moves back.
  int64_t stripWidth;
  /// On x86 any constant offset is free, so a tile's own pointers are as good as LLVM's.
  bool keepsAddresses;
  /// Of the left factor in the workspace, and the dimensions of the batch that it has.
  Affine leftCopy;
  std::vector<int> leftBatch;
  /// On the stack.
  Value strip;
  Value totals;
  Value panels;
};

Affine ProductEmitter::addressWith(std::initializer_list<std::pair<int, int64_t>> strides) const {
  Affine address = {.strides = std::vector<int64_t>(product.kernel.dims.size())};
  for (auto [dim, stride] : strides)
    address.strides[dim] = stride;
  return address;
}

/// Gives the elements of the copy. Rows begin in different sets of the cache.
int64_t ProductEmitter::layOutLeftCopy() {
  int64_t rowStride = (llvm::divideCeilSigned(depth, kPanelWidth) | 1) * kPanelWidth;
  leftCopy = addressWith({{product.depth, 1}, {product.rows, rowStride}});
  int64_t elements = rows * rowStride;
  for (int dim : product.batch) {
    if (product.strideOf(product.left, dim) == 0)
      continue;
    leftBatch.push_back(dim);
    leftCopy.strides[dim] = elements;
    elements *= product.extent(dim);
  }
  return elements;
}

int64_t ProductEmitter::emitLeftCopy(ValueRange arguments) {
  bool isAlong = product.strideOf(product.left, product.depth) == 1;
  ProductWalk walk(product, analysis, math, arguments,
                   {product.depth, kCopiedLanes, isAlong ? kCopiedLength : kCopiedWidth},
                   cutAcross(product, product.left, product.depth, product.rows,
                             isAlong ? kCopiedWidth : kCopiedLength));
  std::vector<int> dims = leftBatch;
  dims.insert(dims.end(), {product.rows, product.depth});
  emitFor(b, arguments[3], arguments[4], 1, [&](Value item) {
    walk.loops.selectBlock(dims, item);
    walk.copy(product.left, leftBatch, arguments[2], leftCopy);
  });
  return walk.tiling.blockCount(dims);
}

void ProductEmitter::copyRight(ProductWalk &walk, const Place &place) {
  walk.loops.selectBlock(product.batch, place.batch);
  walk.loops.selectBlock({product.columns}, place.columnBlock);
  walk.loops.selectBlock({product.depth}, place.segment);
  // A tile begins at a panel's first column, so that address is affine.
  Value origin =
      advance(advance(panels, F32, -plan.segment, place.column), F32, -kPanelWidth, place.start);
  walk.copy(product.right, product.batch, origin,
            addressWith({{product.columns, plan.segment}, {product.depth, kPanelWidth}}));
}

/// Finds row and column 0 of the factors at the segment's start. `walk` has selected the batch.
void ProductEmitter::locateFactors(ProductWalk &walk, Value workspace, Place &place) {
  auto locate = [&](Value base, ElementType type, const Affine &address, int64_t stride) {
    Value matrix = walk.evaluator.access(base, type, address, walk.evaluator.points()[0]).pointer;
    int64_t depthStride = address.strides[product.depth];
    return TileFactor{advance(matrix, type, depthStride, place.start), type, stride, depthStride};
  };
  const Node &left = product.loadOf(product.left);
  const Affine &address = plan.copiesLeft ? leftCopy : left.address;
  place.left = locate(plan.copiesLeft ? workspace : walk.evaluator.buffer(left.slot), F32, address,
                      address.strides[product.rows]);
  const Node &right = product.loadOf(product.right);
  place.right = plan.copiesRight
                    ? TileFactor{advance(panels, F32, -plan.segment, place.column), F32,
                                 plan.segment * kPanelWidth, kPanelWidth}
                    : locate(walk.evaluator.buffer(right.slot), right.type, right.address,
                             std::max(product.panelStride, kPanelWidth));
}

/// The strips of a block share the asking for what the next segment, or else the next block, will
/// read in the place of `panel`.
TilePrefetch ProductEmitter::choosePrefetch(const Place &place, Value panel, Value stripInBlock) {
  if (!plan.prefetches)
    return {};
  ElementType type = place.right.type;
  int64_t length = plan.segment * kPanelWidth;
  int64_t toNextBlock =
      plan.blockColumns / kPanelWidth * place.right.stride - (segments - 1) * length;
  Value distance = math.apply(
      Opcode::Select, I64,
      {apply(Opcode::Eq, place.segment, segments - 1), index(toNextBlock), index(length)});
  int64_t sharers = std::min(plan.tilesPerBlock(), kPanelWidth);
  Value share = apply(Opcode::Div, scale(stripInBlock, length), plan.tilesPerBlock());
  return {memory.advance(memory.advance(panel, type, distance), type, share), sharers};
}

void ProductEmitter::sumStrip(const Place &place, Value firstRow, Value stripInBlock) {
  TileFactor left = place.left;
  left.pointer = advance(left.pointer, F32, left.stride, firstRow);
  Value length = apply(Opcode::Min, addScaled(b, index(depth), -1, place.start), plan.segment);
  Value end = apply(Opcode::Min, apply(Opcode::Add, place.column, plan.blockColumns), columns);
  emitFor(b, place.column, end, plan.tileColumns, [&](Value column) {
    if (!plan.copiesRight)
      column = apply(Opcode::Min, column,
                     llvm::divideCeilSigned(columns, kPanelWidth) * kPanelWidth - plan.tileColumns);
    TileFactor right = place.right;
    right.pointer = advance(right.pointer, right.type, right.stride - kPanelWidth,
                            apply(Opcode::ShiftRight, column, llvm::Log2_64(kPanelWidth)));
    right.pointer = memory.advance(right.pointer, right.type, column);
    Values sums =
        emitProductTile(math, plan, left, right, choosePrefetch(place, right.pointer, stripInBlock),
                        length, depth % plan.unroll != 0);
    Value corner = memory.advance(strip, F32, addScaled(b, column, -1, place.column));
    for (auto [number, sum] : llvm::enumerate(sums)) {
      int64_t position = static_cast<int64_t>(number) * plan.lanes;
      int64_t offset =
          position / plan.tileColumns * stripWidth + plan.tileColumns + position % plan.tileColumns;
      memory.store(vectorAt(memory.advance(corner, F32, offset), F32), sum);
    }
  });
}

/// Leaves the rounded totals in the strip.
void ProductEmitter::addToTotals(const Place &place, Value stripInBlock) {
  Value isFirst = apply(Opcode::Eq, place.segment, 0);
  emitFor(b, index(0), index(plan.tileRows), 1, [&](Value row) {
    Value sums = advance(memory.advance(strip, F32, plan.tileColumns), F32, stripWidth, row);
    Value rowTotals =
        advance(totals, F64, plan.blockColumns, addScaled(b, row, plan.tileRows, stripInBlock));
    emitFor(b, index(0), index(plan.blockColumns), plan.lanes, [&](Value column) {
      Access part = vectorAt(memory.advance(sums, F32, column), F32);
      Access total = vectorAt(memory.advance(rowTotals, F64, column), F64);
      Value wide = math.cast(memory.load(part), F32, F64);
      Value sum = emitIf(
          b, isFirst, [&] { return Values{wide}; },
          [&] { return Values{math.apply(Opcode::Add, F64, {memory.load(total), wide})}; })[0];
      memory.store(total, sum);
      memory.store(part, math.cast(sum, F64, F32));
    });
  });
}

void ProductEmitter::finishStrip(ProductWalk &walk, const Place &place, Value firstRow) {
  Value origin = memory.advance(strip, F32, plan.tileColumns);
  origin = advance(advance(origin, F32, -stripWidth, firstRow), F32, -1, place.column);
  walk.runEpilogue(origin, addressWith({{product.rows, stripWidth}, {product.columns, 1}}));
}

void ProductEmitter::emitSegment(ProductWalk &walk, const Place &place) {
  Value first = scale(place.rowBlock, plan.tilesPerBlock());
  Value end = apply(Opcode::Min, apply(Opcode::Add, first, plan.tilesPerBlock()),
                    llvm::divideCeilSigned(rows, plan.tileRows));
  emitFor(b, first, end, 1, [&](Value stripNumber) {
    Value firstRow = apply(Opcode::Min, scale(stripNumber, plan.tileRows), rows - plan.tileRows);
    Value stripInBlock = addScaled(b, stripNumber, -1, first);
    walk.loops.selectBlock({product.rows}, stripNumber);
    walk.loops.selectBlock({product.columns}, place.columnBlock);
    auto inLastSegment = [&](function_ref<void()> body) {
      emitWhen(b, apply(Opcode::Eq, place.segment, segments - 1), body);
    };
    inLastSegment([&] { walk.prefetchEpilogue(); });
    sumStrip(place, firstRow, stripInBlock);
    if (segments > 1)
      addToTotals(place, stripInBlock);
    inLastSegment([&] { finishStrip(walk, place, firstRow); });
  });
}

int64_t ProductEmitter::emitBlocks(ValueRange arguments) {
  strip = memory.allocate(F32, plan.tileRows * stripWidth);
  if (segments > 1)
    totals = memory.allocate(F64, plan.blockRows * plan.blockColumns);
  std::optional<ProductWalk> copier;
  if (plan.copiesRight) {
    int64_t elements = plan.blockColumns * plan.segment;
    panels = memory.allocate(F32, elements);
    // Columns past the edge are multiplied too, and stray denormals would slow that down.
    if (columns % plan.tileColumns != 0)
      emitFor(b, index(0), index(elements), plan.lanes, [&](Value offset) {
        memory.store(vectorAt(memory.advance(panels, F32, offset), F32),
                     math.identity(Reduction::Sum, F32));
      });
    copier.emplace(product, analysis, math, arguments,
                   Cut{product.columns, kPanelWidth, plan.blockColumns},
                   cutAcross(product, product.right, product.columns, product.depth, plan.segment));
  }
  int64_t vectors = product.kernel.nodes.size() <= kLargeEpilogueNodes ? kEpilogueVectors : 1;
  ProductWalk walk(
      product, analysis, math, arguments,
      {product.columns, std::gcd(vectors * plan.lanes, plan.blockColumns), plan.blockColumns},
      {product.rows, 1, plan.tileRows});

  int64_t rowBlocks = llvm::divideCeilSigned(rows, plan.blockRows);
  int64_t columnBlocks = walk.tiling.dims[product.columns].blockCount;
  emitFor(b, arguments[3], arguments[4], 1, [&](Value item) {
    // Consecutive items share their part of the right factor.
    Place place{.batch = apply(Opcode::Div, item, rowBlocks * columnBlocks),
                .columnBlock =
                    apply(Opcode::Rem, apply(Opcode::Div, item, rowBlocks), columnBlocks),
                .rowBlock = apply(Opcode::Rem, item, rowBlocks)};
    place.column = scale(place.columnBlock, plan.blockColumns);
    walk.loops.selectBlock(product.batch, place.batch);
    auto runSegment = [&](Value segment) {
      place.segment = segment;
      place.start = scale(segment, plan.segment);
      if (copier)
        copyRight(*copier, place);
      locateFactors(walk, arguments[2], place);
      emitSegment(walk, place);
    };
    walk.loops.forEachTile(product.batch, [&] {
      if (segments == 1)
        runSegment(index(0));
      else
        emitFor(b, index(0), index(segments), 1, runSegment);
    });
  });
  walk.evaluator.finish();
  return walk.tiling.blockCount(product.batch) * columnBlocks * rowBlocks;
}

GeneratedKernel ProductEmitter::emit(const std::string &name) {
  GeneratedKernel generated;
  generated.originCount = product.kernel.originMultiples.size();
  auto addLaunch = [&](const std::string &symbol, int64_t (ProductEmitter::*body)(ValueRange)) {
    emitLaunchFunction(b, symbol, [&](LLVM::LLVMFuncOp function) {
      if (keepsAddresses)
        function.setPassthroughAttr(b.getStrArrayAttr({kKeepAddressesAttribute}));
      generated.launches.push_back({symbol, (this->*body)(function.getArguments())});
    });
  };
  if (plan.copiesLeft) {
    generated.workspaceBytes = layOutLeftCopy() * byteWidth(F32);
    addLaunch(name + ".copy", &ProductEmitter::emitLeftCopy);
  }
  addLaunch(name, &ProductEmitter::emitBlocks);
  return generated;
}

} // namespace

GeneratedKernel emitProduct(ImplicitLocOpBuilder &builder, const std::string &name,
                            const Product &product, const Processor &processor) {
  return ProductEmitter(builder, product, processor).emit(name);
}

} // namespace meshfuse::codegen::cpu
