#include "Evaluator.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace meshfuse::codegen::cuda {

/// More loads than this, in bytes for each thread, would not fit in the registers together.
constexpr int64_t kMostPrefetchedBytes = 256;

//===------------------------------------------------------------------------------------------===//
// Values
//===------------------------------------------------------------------------------------------===//

Evaluator::Key Evaluator::keyOf(NodeId id, const Point &point) const {
  Key key{id};
  for (auto [dim, index] : llvm::enumerate(point.at))
    if (packets.analysis.dependsOn(id, int(dim)))
      key.insert(key.end(),
                 {reinterpret_cast<intptr_t>(index.base().getAsOpaquePointer()), index.offset()});
  return key;
}

Value Evaluator::known(NodeId id, const Point &point) const {
  auto entry = values.find(keyOf(id, point));
  if (entry == values.end())
    return {};
  // What was emitted in a branch or loop that has ended is out of reach.
  Value value = entry->second;
  return value.getParentRegion()->isAncestor(t.getInsertionBlock()->getParent()) ? value : Value();
}

void Evaluator::bind(NodeId id, const Point &point, Value packet) {
  values[keyOf(id, point)] = packet;
}

Value Evaluator::resize(Value value, unsigned bits) {
  const bool isWide = getElementTypeOrSelf(value).isInteger(64);
  return t.math().cast(value, isWide ? ElementType::I64 : ElementType::I32,
                       bits == 64 ? ElementType::I64 : ElementType::I32);
}

Value Evaluator::compact(NodeId id, const Point &point) {
  if (Value value = known(id, point))
    return value;
  Value value = compute(id, point);
  if (kernel.nodes[id].type == ElementType::I64)
    value = resize(value, bitsOf(id));
  bind(id, point, value);
  return value;
}

Value Evaluator::allLanes(NodeId id, const Point &point) {
  Value first = compact(id, point);
  const int64_t step = packets.formOf(id).step.value_or(0);
  if (step == 0)
    return first;
  Values lanes;
  for (int64_t lane = 0; lane < packets.lanes; ++lane)
    lanes.push_back(arith::AddIOp::create(t, first, t.integer(lane * step, bitsOf(id))));
  return t.pack(lanes);
}

Value Evaluator::value(NodeId id, const Point &point) {
  Value packet = allLanes(id, point);
  return kernel.nodes[id].type == ElementType::I64 ? resize(packet, 64) : packet;
}

Value Evaluator::compute(NodeId id, const Point &point) {
  const Node &node = kernel.nodes[id];
  if (node.opcode == Opcode::Origin)
    return t.origin(node.slot);
  if (node.opcode == Opcode::Index)
    return computeIndex(id, point);
  if (node.opcode == Opcode::Load)
    return load(node.slot, node.address, maskOf(node), point);

  const bool firstLaneSuffices = packets.formOf(id).step.has_value();
  Values operands;
  for (NodeId operand : node.operands)
    operands.push_back(firstLaneSuffices ? compact(operand, point) : allLanes(operand, point));
  const Range last = operands.empty() ? Range() : packets.rangeOf(node.operands.back());
  if (node.opcode == Opcode::Cast && last.fitsI32())
    return t.math().cast(operands[0], ElementType::I32, node.type);

  // Arithmetic on I64 takes 32 bits if its operands and its result do.
  auto isWide = [&](NodeId of) { return kernel.nodes[of].type == ElementType::I64; };
  auto needs64 = [&](NodeId of) { return isWide(of) && bitsOf(of) == 64; };
  const unsigned bits = needs64(id) || llvm::any_of(node.operands, needs64) ? 64 : 32;
  for (auto [operand, packet] : llvm::zip_equal(node.operands, operands))
    if (isWide(operand))
      packet = resize(packet, bits);

  const bool divides = node.opcode == Opcode::Div || node.opcode == Opcode::Rem;
  if (divides && last.low > 0 && packets.rangeOf(node.operands[0]).low >= 0) {
    const int64_t lanes = std::max(widthOf(operands[0]), widthOf(operands[1]));
    const Values pair{t.spread(operands[0], lanes), t.spread(operands[1], lanes)};
    return node.opcode == Opcode::Div ? Value(arith::DivUIOp::create(t, pair[0], pair[1]))
                                      : Value(arith::RemUIOp::create(t, pair[0], pair[1]));
  }
  return t.math().emitPacket(kernel, id, operands);
}

Value Evaluator::computeIndex(NodeId id, const Point &point) {
  Values lanes;
  for (int64_t lane = 0; lane < (packets.formOf(id).step ? 1 : packets.lanes); ++lane) {
    const Sum sum = sumAt(kernel.nodes[id].address, point, lane, bitsOf(id));
    lanes.push_back(arith::AddIOp::create(t, sum.variable, t.integer(sum.constant, bitsOf(id))));
  }
  return t.pack(lanes);
}

//===------------------------------------------------------------------------------------------===//
// Addresses
//===------------------------------------------------------------------------------------------===//

/// Integers wrap, so a sum that fits in 32 bits is right even if its terms do not fit.
Evaluator::Sum Evaluator::sumAt(const Affine &address, const Point &point, int64_t lane,
                                unsigned bits) {
  Value variable = t.integer(0, bits);
  auto constant = uint64_t(address.constant);
  auto add = [&](Value term, int64_t factor) {
    Value scaled = t.createOrFold<arith::MulIOp>(resize(term, bits), t.integer(factor, bits));
    variable = t.createOrFold<arith::AddIOp>(scaled, variable);
  };
  for (auto [dim, index, stride] : llvm::enumerate(point.at, address.strides)) {
    constant += uint64_t(stride) * (index.offset() + (int(dim) == packets.dim ? lane : 0));
    if (stride != 0 && index.base())
      add(index.base(), stride);
  }
  for (auto [term, coefficient] : address.terms) {
    add(t.lane(compact(term, point), lane), coefficient);
    constant += uint64_t(coefficient) * packets.formOf(term).step.value_or(0) * lane;
  }
  return {variable, int64_t(constant)};
}

Value Evaluator::addressOf(const Affine &address, const Point &point, unsigned bits) {
  const Sum sum = sumAt(address, point, 0, bits);
  return arith::AddIOp::create(t, sum.variable, t.integer(sum.constant, bits));
}

Pointer Evaluator::locate(int32_t slot, const Affine &address, const Point &point, int64_t lane) {
  const auto [type, elements] = kernel.buffers[slot];
  const bool isWritten = kernel.inPlace || llvm::any_of(kernel.stores, [&](const Store &store) {
                           return store.buffer == slot;
                         });
  // An address that is used lies in the buffer, which bounds its variable part.
  Sum sum = sumAt(address, point, lane, bitsFor(elements));
  const int64_t room = INT32_MAX - elements;
  if (room >= 0 && (sum.constant > room || sum.constant < -room))
    sum = {arith::AddIOp::create(t, sum.variable, t.integer(sum.constant)), 0};
  return t.advance(t.buffer(slot, type, !isWritten), resize(sum.variable, 64), sum.constant);
}

Condition Evaluator::maskAt(NodeId mask, const Point &point, int64_t lane) {
  return mask == kNoNode ? Condition() : t.lane(compact(mask, point), lane);
}

//===------------------------------------------------------------------------------------------===//
// Loads and stores
//===------------------------------------------------------------------------------------------===//

Value Evaluator::load(int32_t slot, const Affine &address, NodeId mask, const Point &point) {
  const auto [type, elements] = kernel.buffers[slot];
  auto read = [&](int64_t lane, int64_t lanes, int64_t aligned) {
    Value zeros = arith::ConstantOp::create(t, t.getZeroAttr(t.typeOf(type, lanes)));
    if (elements < lanes)
      return zeros;
    Pointer pointer = locate(slot, address, point, lane);
    const Condition wanted = maskAt(mask, point, lane);
    if (!pointer.readOnly)
      return t.when(wanted, {zeros}, [&] { return Values{t.load(pointer, lanes, aligned)}; })[0];
    // A branch would keep the loads from overlapping; reading the buffer's start harms nothing.
    pointer.address = t.select(wanted, pointer.address, t.buffer(slot, type, true).address);
    return t.select(wanted, t.load(pointer, lanes, aligned), zeros);
  };
  if (const int64_t aligned = packets.alignmentOf(address, mask))
    return read(0, packets.lanes, aligned);
  if (packets.formOf(address).isUniform() && (mask == kNoNode || packets.formOf(mask).isUniform()))
    return read(0, 1, 1);
  Values lanes;
  for (int64_t lane = 0; lane < packets.lanes; ++lane)
    lanes.push_back(read(lane, 1, 1));
  return t.pack(lanes);
}

void Evaluator::prefetch(const Traffic &traffic, std::span<const NodeId> roots,
                         ArrayRef<Point> points) {
  if (points.empty())
    return;
  // What a Reduce or Scan reads is not needed for its result, which is bound.
  auto isKnown = [&](NodeId id) {
    const Opcode opcode = kernel.nodes[id].opcode;
    return opcode == Opcode::Reduce || opcode == Opcode::Scan || known(id, points.front());
  };
  int64_t bytes = 0;
  for (NodeId id : packets.analysis.neededBy(roots, isKnown)) {
    if (llvm::none_of(traffic.streams(), [&](const Access &stream) { return stream.load == id; }))
      continue;
    bytes += byteWidth(kernel.nodes[id].type) * packets.lanes * std::ssize(points);
    if (bytes > kMostPrefetchedBytes)
      return;
    for (const Point &point : points)
      compact(id, point);
  }
}

void Evaluator::write(const Store &store, Value packet, const Point &point) {
  auto writeLanes = [&](int64_t lane, Value lanes, int64_t aligned) {
    const Pointer pointer = locate(store.buffer, store.address, point, lane);
    t.when(maskAt(store.mask, point, lane), [&] {
      if (store.accumulate)
        lanes = t.math().accumulate(pointer.type, t.load(pointer, widthOf(lanes), aligned), lanes);
      t.store(pointer, lanes, aligned);
    });
  };
  if (const int64_t aligned = packets.alignmentOf(store.address, store.mask))
    return writeLanes(0, t.spread(packet, packets.lanes), aligned);
  // The lanes of a packet within one row share that row's stores.
  const bool once = !store.perElement && kernel.dims[packets.dim].inner;
  for (int64_t lane = 0; lane < (once ? 1 : packets.lanes); ++lane)
    writeLanes(lane, t.lane(packet, lane), 1);
}

void Evaluator::store(ArrayRef<Store> stores, ArrayRef<Point> points) {
  if (stores.empty())
    return;
  for (const Point &point : points) {
    for (NodeId root : rootsOf(stores))
      compact(root, point);
    t.when(point.exists, [&] {
      for (const Store &store : stores)
        write(store, value(store.value, point), point);
    });
  }
}

} // namespace meshfuse::codegen::cuda
