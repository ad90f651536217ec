// Code is only ever appended, so the loop or branch that is still open is the last op of each
// enclosing block, and hoisting means inserting just before it.

#include "Evaluator.h"

#include "Lanes.h"

#include "meshfuse/Codegen/Opcodes.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <bit>

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

/// `m` for `select(m == -infinity, anything, m)`, which guards wholly masked rows; otherwise `id`.
NodeId withoutGuard(const KernelAnalysis &analysis, NodeId id) {
  const Node &select = analysis.node(id);
  if (select.opcode != Opcode::Select)
    return id;
  const Node &test = analysis.node(select.operands[0]);
  auto isMinusInfinity = [&](NodeId operand) {
    const Node &node = analysis.node(operand);
    return node.opcode == Opcode::Constant && std::bit_cast<double>(node.bits) == -HUGE_VAL;
  };
  bool guards = test.opcode == Opcode::Eq &&
                llvm::is_contained(test.operands, select.operands[2]) &&
                llvm::any_of(test.operands, isMinusInfinity);
  return guards ? select.operands[2] : id;
}

/// `x` if `node` is the F32 `exp(x - max x)`, whose argument is never above 0; otherwise null.
const Node *findLogit(const KernelAnalysis &analysis, const Node &node) {
  if (node.opcode != Opcode::Exp || node.type != ElementType::F32)
    return nullptr;
  const Node &shifted = analysis.node(node.operands[0]);
  if (shifted.opcode != Opcode::Sub)
    return nullptr;
  const Node &max = analysis.node(withoutGuard(analysis, shifted.operands[1]));
  bool isOwnMax = max.opcode == Opcode::Reduce && max.reduction == Reduction::Max &&
                  max.operands[0] == shifted.operands[0];
  return isOwnMax ? &analysis.node(shifted.operands[0]) : nullptr;
}

/// Whether every NaN of an F32 node is a BF16's, or the processor's default one.
bool hasShortNans(const KernelAnalysis &analysis, NodeId id) {
  auto isSource = [&](NodeId input) {
    const Node &node = analysis.node(input);
    if (node.opcode == Opcode::Constant)
      return !std::isnan(std::bit_cast<double>(node.bits));
    return node.opcode == Opcode::Cast && analysis.node(node.operands[0]).type == ElementType::BF16;
  };
  return llvm::all_of(analysis.neededBy({&id, 1}, isSource), [&](NodeId step) {
    return llvm::is_contained({Opcode::Add, Opcode::Sub, Opcode::Mul, Opcode::Div, Opcode::Sigmoid},
                              analysis.node(step).opcode);
  });
}

} // namespace

Evaluator::Evaluator(const KernelAnalysis &analysis, const Tiling &tiling, VectorMath &math,
                     Value bufferTable, Value origins)
    : analysis(analysis), tiling(tiling), streams(planStreams(analysis, tiling)), math(math),
      b(math.builder()), memory(math),
      buffers(memory.loadBuffers(bufferTable, std::ssize(analysis.kernel().buffers))),
      origins(origins), levels({{b.getInsertionBlock(), {}}}), spans(tiling.dims.size()) {}

Evaluator::Scope::Scope(Evaluator &evaluator) : evaluator(evaluator) {
  evaluator.levels.push_back({evaluator.b.getInsertionBlock(), {}});
}

Evaluator::Scope::~Scope() {
  evaluator.levels.pop_back();
  for (Span &span : evaluator.spans)
    if (span.level == evaluator.levels.size())
      span = {};
}

void Evaluator::select(int dim, Value start, int64_t count) {
  spans[dim] = {start, count, levels.size() - 1};
}

std::vector<Point> Evaluator::points() const {
  std::vector<Point> points = {Point(spans.size())};
  for (int dim = 0; dim < std::ssize(spans); ++dim) {
    if (dim == tiling.vectorDim)
      continue;
    size_t earlier = points.size();
    for (int64_t offset = 1; offset < spans[dim].count; ++offset) {
      for (size_t copy = 0; copy < earlier; ++copy) {
        Point point = points[copy];
        point[dim] = offset;
        points.push_back(point);
      }
    }
  }
  return points;
}

int64_t Evaluator::lanes() const {
  if (tiling.vectorDim == kNoDim || !spans[tiling.vectorDim].start)
    return kScalar;
  return static_cast<int64_t>(llvm::PowerOf2Ceil(laneCount()));
}

int64_t Evaluator::laneCount() const {
  return tiling.vectorDim == kNoDim ? 1 : spans[tiling.vectorDim].count;
}

Evaluator::Key Evaluator::keyOf(NodeId id, const Point &point) const {
  Key key = {id, point};
  for (int dim = 0; dim < std::ssize(point); ++dim)
    if (!analysis.dependsOn(id, dim))
      key.second[dim] = 0;
  return key;
}

Evaluator::Found Evaluator::find(NodeId id, const Point &point) const {
  Key key = keyOf(id, point);
  for (size_t level = levels.size(); level-- > 0;)
    if (auto entry = levels[level].values.find(key); entry != levels[level].values.end())
      return {entry->second, level};
  return {};
}

void Evaluator::bind(NodeId id, const Point &point, Value value) {
  if (lanesOf(value) != kScalar && !analysis.dependsOn(id, tiling.vectorDim))
    value = vector::ExtractOp::create(b, value, 0);
  levels.back().values[keyOf(id, point)] = value;
}

size_t Evaluator::outermostLevel(NodeId id, const Point &point) const {
  const LoopKernel &kernel = analysis.kernel();
  // Such a load must see what earlier points of its row stored.
  if (kernel.ordered && kernel.inPlace && analysis.node(id).opcode == Opcode::Load)
    return levels.size() - 1;
  size_t level = 0;
  for (int dim = 0; dim < std::ssize(spans); ++dim)
    if (analysis.dependsOn(id, dim))
      level = std::max(level, spans[dim].level);
  for (NodeId input : inputsOf(analysis.node(id)))
    level = std::max(level, find(input, point).level);
  return level;
}

Value Evaluator::value(NodeId id, const Point &point) {
  auto isKnown = [&](NodeId node) { return static_cast<bool>(find(node, point).value); };
  if (Value known = find(id, point).value)
    return known;
  for (NodeId needed : analysis.neededBy({&id, 1}, isKnown)) {
    Level &level = levels[outermostLevel(needed, point)];
    OpBuilder::InsertionGuard guard(b);
    if (level.block != b.getInsertionBlock())
      b.setInsertionPoint(&level.block->back());
    Value computed = compute(needed, point, level);
    level.values[keyOf(needed, point)] = computed;
  }
  return find(id, point).value;
}

Value Evaluator::compute(NodeId id, const Point &point, Level &level) {
  const Node &node = analysis.node(id);
  Values operands;
  for (NodeId operand : node.operands)
    operands.push_back(value(operand, point));
  switch (node.opcode) {
  case Opcode::Origin:
    return memory.load({memory.advance(origins, node.type, node.slot), node.type});
  case Opcode::Index:
    return index(node.address, point);
  case Opcode::Load:
    if (int dim = transposedDim(node); dim != kNoDim)
      return loadTransposed(id, point, dim, level);
    return memory.load(access(buffers[node.slot], node.type, node.address, point),
                       operands.empty() ? Value() : operands[0]);
  default:
    break;
  }
  if (Value compared = compareIndices(node, point))
    return compared;
  if (Value rounded = roundInPlace(node, point))
    return rounded;
  if (const Node *logit = findLogit(analysis, node))
    return math.expOfNonPositive(operands[0], /*oftenMasked=*/logit->opcode == Opcode::Select);
  return math.emit(analysis.kernel(), id, operands);
}

/// An F32 that was just cast to BF16 and back stays in its own lanes. Null for any other node.
Value Evaluator::roundInPlace(const Node &node, const Point &point) {
  if (node.opcode != Opcode::Cast || node.type != ElementType::F32)
    return {};
  const Node &half = analysis.node(node.operands[0]);
  if (half.opcode != Opcode::Cast || half.type != ElementType::BF16 ||
      analysis.node(half.operands[0]).type != ElementType::F32)
    return {};
  Value single = find(half.operands[0], point).value;
  return single ? math.roundToBF16(single, hasShortNans(analysis, half.operands[0])) : Value();
}

/// How much an I64 node grows from lane to lane, if that is a small constant.
std::optional<int64_t> Evaluator::laneStride(NodeId id) const {
  const Node &node = analysis.node(id);
  if (!analysis.dependsOn(id, tiling.vectorDim))
    return 0;
  if (node.opcode != Opcode::Index ||
      analysis.movementOf(node.address, tiling.vectorDim) == Movement::DataDependent ||
      !llvm::isInt<16>(node.address.strides[tiling.vectorDim]))
    return std::nullopt;
  return node.address.strides[tiling.vectorDim];
}

/// Bounds checks and causal masks compare vectors of 32 bits, in place of twice as many of 64: the
/// lanes' distances from the first lane, against the gap in that lane. Null for any other node.
Value Evaluator::compareIndices(const Node &node, const Point &point) {
  if (!isComparison(node.opcode) || lanes() == kScalar ||
      analysis.node(node.operands[0]).type != ElementType::I64)
    return {};
  std::optional<int64_t> left = laneStride(node.operands[0]);
  std::optional<int64_t> right = laneStride(node.operands[1]);
  if (!left || !right || left == right)
    return {};
  auto firstLane = [&](NodeId id) {
    return analysis.dependsOn(id, tiling.vectorDim)
               ? offsetsOf(analysis.node(id).address, point).scalar
               : value(id, point);
  };
  Value lhs = firstLane(node.operands[0]);
  Value gap = LLVM::SSubSat::create(b, firstLane(node.operands[1]), lhs);
  gap = math.apply(Opcode::Min, ElementType::I64, {gap, indexConstant(b, INT32_MAX)});
  gap = math.apply(Opcode::Max, ElementType::I64, {gap, indexConstant(b, INT32_MIN)});
  auto narrow = [&](Value wide) { return math.cast(wide, ElementType::I64, ElementType::I32); };
  return math.apply(node.opcode, ElementType::I32,
                    {narrow(laneOffsets(b, *left - *right, laneCount(), lanes())), narrow(gap)});
}

Evaluator::Offsets Evaluator::offsetsOf(const Affine &address, const Point &point) {
  Offsets offsets = {indexConstant(b, 0), {}};
  int64_t constant = address.constant;
  for (auto [dim, stride] : llvm::enumerate(address.strides)) {
    if (stride == 0 || !spans[dim].start)
      continue;
    offsets.scalar = addScaled(b, offsets.scalar, stride, spans[dim].start);
    constant += stride * point[dim];
  }
  for (auto [term, coefficient] : address.terms) {
    Value scaled = math.apply(Opcode::Mul, ElementType::I64,
                              {value(term, point), indexConstant(b, coefficient)});
    Value &sum = lanesOf(scaled) == kScalar ? offsets.scalar : offsets.vector;
    sum = sum ? math.apply(Opcode::Add, ElementType::I64, {sum, scaled}) : scaled;
  }
  // Last, so that the copies of a tile share all that comes before.
  offsets.scalar = addScaled(b, offsets.scalar, 1, indexConstant(b, constant));
  return offsets;
}

Value Evaluator::index(const Affine &address, const Point &point) {
  auto [sum, terms] = offsetsOf(address, point);
  if (lanes() != kScalar && address.strides[tiling.vectorDim] != 0)
    sum =
        math.apply(Opcode::Add, ElementType::I64,
                   {sum, laneOffsets(b, address.strides[tiling.vectorDim], laneCount(), lanes())});
  return terms ? math.apply(Opcode::Add, ElementType::I64, {sum, terms}) : sum;
}

Access Evaluator::access(Value base, ElementType type, const Affine &address, const Point &point) {
  Offsets offsets = offsetsOf(address, point);
  return {.pointer = memory.advance(base, type, offsets.scalar),
          .type = type,
          .stride = lanes() == kScalar ? 0 : address.strides[tiling.vectorDim],
          .offsets = offsets.vector,
          .lanes = lanes(),
          .count = laneCount()};
}

/// The unrolled dimension along which a load is contiguous, if the tile is made of squares.
int Evaluator::transposedDim(const Node &load) const {
  if (!load.operands.empty() || lanes() != laneCount() ||
      analysis.movementOf(load.address, tiling.vectorDim) != Movement::Strided)
    return kNoDim;
  for (int dim = 0; dim < std::ssize(spans); ++dim)
    if (spans[dim].count > 1 && lanes() % spans[dim].count == 0 &&
        analysis.movementOf(load.address, dim) == Movement::Contiguous)
      return dim;
  return kNoDim;
}

/// Loads the squares along `dim`, and keeps the vectors of all its copies.
Value Evaluator::loadTransposed(NodeId id, const Point &point, int dim, Level &level) {
  const Node &load = analysis.node(id);
  Point copy = point;
  copy[dim] = 0;
  Access corner = access(buffers[load.slot], load.type, load.address, copy);
  int64_t side = spans[dim].count;
  Values rows;
  for (int64_t row = 0; row < side; ++row) {
    Values pieces;
    for (int64_t lane = row; lane < lanes(); lane += side) {
      Value pointer = memory.advance(corner.pointer, load.type, lane * corner.stride);
      pieces.push_back(memory.load(
          {.pointer = pointer, .type = load.type, .stride = 1, .lanes = side, .count = side}));
    }
    rows.push_back(join(b, pieces));
  }
  Values columns = transpose(b, rows);
  for (copy[dim] = 0; copy[dim] < side; ++copy[dim])
    level.values[keyOf(id, copy)] = columns[copy[dim]];
  return columns[point[dim]];
}

void Evaluator::prefetch() {
  for (auto [slot, address, ahead] : streams.prefetches) {
    ElementType type = analysis.kernel().buffers[slot].type;
    Value base = memory.advance(buffers[slot], type, ahead);
    memory.prefetch(access(base, type, *address, points().front()));
  }
}

void Evaluator::finish() {
  if (!streams.uncached.empty())
    memory.fence();
}

void Evaluator::store(ArrayRef<const Store *> stores) {
  for (const Point &point : points())
    for (const Store *store : stores)
      for (NodeId input : inputsOf(*store))
        value(input, point);
  for (const Point &point : points()) {
    for (const Store *store : stores) {
      ElementType type = analysis.kernel().buffers[store->buffer].type;
      Access target = access(buffers[store->buffer], type, store->address, point);
      Value mask = store->mask == kNoNode ? Value() : value(store->mask, point);
      Value stored = value(store->value, point);
      if (store->accumulate)
        stored = math.accumulate(type, memory.load(target, mask), stored);
      if (auto uncached = streams.uncached.find(store); uncached != streams.uncached.end())
        memory.stream(target, stored, uncached->second);
      else
        memory.store(target, stored, mask);
    }
  }
}

} // namespace meshfuse::codegen::cpu
