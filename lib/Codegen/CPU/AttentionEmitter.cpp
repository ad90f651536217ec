// Operands are converted to F32 as they are read, so the strategies know no other type.

#include "AttentionEmitter.h"

#include "Attention.h"
#include "Lanes.h"
#include "LaunchFunction.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

using enum ElementType;

constexpr int64_t kUnrolledVectors = 8;
/// Beyond any position, and safe to add to one.
constexpr int64_t kFarthestOffset = int64_t{1} << 61;
/// With more rows for each key head, vectors across rows are faster, though they are not full.
constexpr int64_t kMostStreamedRows = 4;

int64_t countRows(const AttentionKernel &kernel) {
  return kernel.queries * (kernel.heads / kernel.keyHeads);
}

/// Without the mask.
int64_t countOperands(const AttentionKernel &kernel) { return kernel.isGradient ? 5 : 3; }

int64_t countBuffers(const AttentionKernel &kernel) {
  return countOperands(kernel) + (kernel.maskStrides.empty() ? 0 : 1) + (kernel.isGradient ? 3 : 1);
}

} // namespace

GeneratedKernel emitKernel(ImplicitLocOpBuilder &builder, const std::string &name,
                           const AttentionKernel &kernel, const Processor &processor) {
  if (kernel.isGradient)
    return emitAttentionGradient(builder, name, kernel, processor);
  bool streams = countRows(kernel) <= kMostStreamedRows && kernel.keys > 0;
  return (streams ? emitStreamedAttention : emitBlockedAttention)(builder, name, kernel, processor);
}

template <typename Op, typename Fold>
Index Index::binary(Index x, Index y, Fold fold) {
  ImplicitLocOpBuilder *builder = x.b ? x.b : y.b;
  if (!builder)
    return fold(x.literal, y.literal);
  return {*builder, builder->createOrFold<Op>(x.value(*builder), y.value(*builder))};
}

Index operator+(Index x, Index y) { return Index::binary<arith::AddIOp>(x, y, std::plus()); }
Index operator-(Index x, Index y) { return Index::binary<arith::SubIOp>(x, y, std::minus()); }
Index operator*(Index x, Index y) { return Index::binary<arith::MulIOp>(x, y, std::multiplies()); }
Index operator/(Index x, Index y) { return Index::binary<arith::DivUIOp>(x, y, std::divides()); }
Index operator%(Index x, Index y) { return Index::binary<arith::RemUIOp>(x, y, std::modulus()); }
Index min(Index x, Index y) { return Index::binary<arith::MinSIOp>(x, y, std::ranges::min); }
Index max(Index x, Index y) { return Index::binary<arith::MaxSIOp>(x, y, std::ranges::max); }

AttentionEmitter::AttentionEmitter(ImplicitLocOpBuilder &b, const AttentionKernel &kernel,
                                   const Processor &processor)
    : b(b), kernel(kernel), lanes(processor.vectorBytes() / byteWidth(F32)),
      rowsPerKeyHead(countRows(kernel)), math(b, processor), memory(math) {}

Launch AttentionEmitter::emitLaunch(const std::string &symbol) {
  emitLaunchFunction(b, symbol, [&](LLVM::LLVMFuncOp function) {
    buffers = memory.loadBuffers(function.getArgument(0), countBuffers(kernel));
    firstQuery = memory.load({function.getArgument(1), I64});
    workspace = function.getArgument(2);
    allocateStack();
    emitFor(b, function.getArgument(3), function.getArgument(4), 1,
            [&](Value item) { emitItem({b, item}); });
  });
  return {symbol, countItems()};
}

Values AttentionEmitter::fold(Index count, int64_t step, const Values &initial,
                              function_ref<Values(Index, const Values &)> body) {
  if (count.is(0))
    return initial;
  if (count.is(step))
    return body(0, initial);
  return emitLoop(b, indexConstant(b, 0), count.value(b), step, initial,
                  [&](Value index, const Values &carried) { return body({b, index}, carried); });
}

void AttentionEmitter::repeat(Index count, int64_t step, function_ref<void(Index)> body) {
  fold(count, step, {}, [&](Index index, const Values &) {
    body(index);
    return Values();
  });
}

Value AttentionEmitter::less(Index x, Index y) {
  return math.apply(Opcode::Lt, I64, {x.value(b), y.value(b)});
}

Values AttentionEmitter::foldVectors(int64_t extent, const Values &initial,
                                     function_ref<Values(Index, int64_t, const Values &)> body) {
  auto unroll = [&](Index first, int64_t length, Values carried) {
    for (int64_t offset = 0; offset < length; offset += lanes)
      carried = body(first + offset, std::min(lanes, length - offset), carried);
    return carried;
  };
  int64_t step = kUnrolledVectors * lanes;
  int64_t whole = extent / step * step;
  return unroll(whole, extent - whole,
                fold(whole, step, initial, [&](Index first, const Values &carried) {
                  return unroll(first, step, carried);
                }));
}

void AttentionEmitter::forEachVector(int64_t extent, function_ref<void(Index, int64_t)> body) {
  foldVectors(extent, {}, [&](Index column, int64_t count, const Values &) {
    body(column, count);
    return Values();
  });
}

Formula AttentionEmitter::splat(double number, int64_t width) {
  return real(math.real(withLanes(b.getF32Type(), width), number));
}

Formula AttentionEmitter::weigh(Formula score, Formula largest) {
  return real(math.expOfNonPositive((score - largest).value(), false));
}

Value AttentionEmitter::isVisible(Formula bias) {
  return math.apply(Opcode::Ne, F32, {bias.value(), splat(-HUGE_VAL, kScalar).value()});
}

Value AttentionEmitter::anyBit(Formula bits) { return anyLane(b, bits.cast(I1).value()); }

Formula AttentionEmitter::reduce(Reduction reduction, Value vector) {
  return real(reduceLanes(math, reduction, F32, vector));
}

Value AttentionEmitter::advance(Value pointer, ElementType type, Index elements) {
  return elements.is(0) ? pointer : memory.advance(pointer, type, elements.value(b));
}

AttentionEmitter::Matrix AttentionEmitter::allocate(int64_t rows, int64_t columns) {
  return {memory.allocate(F32, rows * padded(columns)), padded(columns)};
}

AttentionEmitter::Matrix AttentionEmitter::from(const Matrix &matrix, Index row, Index column) {
  return {advance(advance(matrix.base, F32, row * matrix.stride), F32, column), matrix.stride};
}

Formula AttentionEmitter::load(const Matrix &matrix, Index row, Index column, int64_t width) {
  return real(memory.load({from(matrix, row, column).base, F32, 1, {}, width, width}));
}

void AttentionEmitter::store(const Matrix &matrix, Index row, Index column, Formula value) {
  int64_t width = lanesOf(value.value());
  memory.store({from(matrix, row, column).base, F32, 1, {}, width, width}, value.value());
}

AttentionEmitter::Row AttentionEmitter::rowOf(Index batch, Index keyHead, Index row) const {
  int64_t group = kernel.heads / kernel.keyHeads;
  return {batch, row / group, keyHead * group + row % group};
}

Value AttentionEmitter::rowAt(Value buffer, const Row &row, int64_t depth) {
  return advance(buffer, kernel.type,
                 ((row.batch * kernel.queries + row.query) * kernel.heads + row.head) * depth);
}

Value AttentionEmitter::keyRowAt(Value buffer, Index batch, Index position, Index keyHead,
                                 int64_t depth) {
  return advance(buffer, kernel.type,
                 ((batch * kernel.keys + position) * kernel.keyHeads + keyHead) * depth);
}

Value AttentionEmitter::keyAt(Index batch, Index position, Index keyHead) {
  return keyRowAt(buffers[1], batch, position, keyHead, kernel.depth);
}

Value AttentionEmitter::valueAt(Index batch, Index position, Index keyHead) {
  return keyRowAt(buffers[2], batch, position, keyHead, kernel.valueDepth);
}

Formula AttentionEmitter::read(Value pointer, Index column, int64_t count) {
  Access access = {advance(pointer, kernel.type, column), kernel.type, 1, {}, lanes, count};
  Value vector = math.cast(memory.load(access), kernel.type, F32);
  if (count == lanes)
    return real(vector);
  return real(shuffle(b, vector, splat(0, lanes).value(), lanes,
                      [&](int64_t lane) { return lane < count ? lane : lanes + lane; }));
}

void AttentionEmitter::write(Value pointer, Index column, int64_t count, Formula vector) {
  memory.store({advance(pointer, kernel.type, column), kernel.type, 1, {}, lanes, count},
               vector.cast(kernel.type).value());
}

void AttentionEmitter::prefetch(Value pointer, int64_t count) {
  memory.prefetch({pointer, kernel.type, 1, {}, lanes, count});
}

Index AttentionEmitter::reachOf(const Row &row) {
  if (!kernel.causal)
    return kernel.keys;
  int64_t offset = std::clamp(kernel.causalOffset, -kFarthestOffset, kFarthestOffset);
  return min(Index(b, firstQuery) + row.query + (offset + 1), kernel.keys);
}

void AttentionEmitter::stageQuery(const Row &row, const Matrix &target) {
  Value query = rowAt(buffers[0], row, kernel.depth);
  forEachVector(kernel.depth, [&](Index column, int64_t count) {
    store(target, 0, column, read(query, column, count) * kernel.scale);
  });
}

Formula AttentionEmitter::readMask(const Row &row, Index key, int64_t count) {
  const std::vector<int64_t> &strides = kernel.maskStrides;
  Index offset =
      row.batch * strides[0] + row.head * strides[1] + row.query * strides[2] + key * strides[3];
  Access access = {advance(buffers[countOperands(kernel)], kernel.maskType, offset),
                   kernel.maskType,
                   strides[3],
                   {},
                   lanes,
                   count};
  Formula mask(math, kernel.maskType, math.broadcast(memory.load(access), lanes));
  return kernel.maskType == I1 ? select(mask, splat(0, lanes), -HUGE_VAL) : mask.cast(F32);
}

AttentionEmitter::BiasSummary AttentionEmitter::emptySummary() {
  return {splat(0, lanes).as(I32), splat(0, lanes).as(I32)};
}

AttentionEmitter::BiasSummary AttentionEmitter::toSummary(const Values &values) {
  return {{math, I32, values[0]}, {math, I32, values[1]}};
}

AttentionEmitter::BiasSummary AttentionEmitter::stageBiases(const Row &row, Index firstKey,
                                                            Index count, const Matrix &target,
                                                            BiasSummary summary) {
  int64_t tail = kernel.keys % lanes;
  auto readBiases = [&](Index key) {
    if (kernel.maskStrides.empty())
      return splat(0, lanes);
    if (tail == 0)
      return readMask(row, key, lanes);
    return real(emitIf(
        b, less(key, kernel.keys - tail), [&] { return Values{readMask(row, key, lanes).value()}; },
        [&] { return Values{readMask(row, key, tail).value()}; })[0]);
  };
  Index reach = max(min(reachOf(row) - firstKey, count), 0);
  Formula laneNumbers = Formula(math, I64, laneOffsets(b, 1, lanes, lanes)).cast(I32);
  Values initial = {summary.visible.value(), summary.nonzero.value()};
  return toSummary(fold(count, lanes, initial, [&](Index column, const Values &carried) {
    Formula biases = readBiases(firstKey + column);
    if (kernel.causal || tail != 0) {
      Formula reached = Formula(math, I64, (reach - column).value(b)).cast(I32);
      biases = select(laneNumbers < reached, biases, -HUGE_VAL);
    }
    store(target, 0, column, biases);
    auto [visible, nonzero] = toSummary(carried);
    return Values{(visible | (biases.as(I32) ^ splat(-HUGE_VAL, lanes).as(I32))).value(),
                  (nonzero | biases.as(I32)).value()};
  }));
}

void AttentionEmitter::storeResult(const Row &row, const Matrix &sums, Formula total,
                                   Formula largest) {
  // The sums of a row that has seen no key are 0.
  Formula factor = select(largest == -HUGE_VAL, 0, 1 / total);
  Value result = rowAt(buffers.back(), row, kernel.valueDepth);
  forEachVector(kernel.valueDepth, [&](Index column, int64_t count) {
    write(result, column, count, load(sums, 0, column, lanes) * factor);
  });
}

} // namespace meshfuse::codegen::cpu
