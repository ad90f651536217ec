// Extents are static, so a tail is a vector of exactly its own length, and needs no mask.

#include "Memory.h"

#include "Lanes.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace meshfuse::codegen::cpu {

Value Memory::allocate(ElementType type, int64_t elements) {
  return LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()),
                                emitter.memoryType(type), indexConstant(b, elements),
                                kCacheLineBytes);
}

Values Memory::loadBuffers(Value table, int64_t count) {
  Values buffers;
  for (int64_t slot = 0; slot < count; ++slot)
    buffers.push_back(
        LLVM::LoadOp::create(b, table.getType(), advance(table, ElementType::I64, slot)));
  return buffers;
}

Value Memory::advance(Value pointer, ElementType type, Value elements) {
  return LLVM::GEPOp::create(b, withLanes(pointer.getType(), lanesOf(elements)),
                             emitter.memoryType(type), pointer, elements);
}

Value Memory::advance(Value pointer, ElementType type, int64_t elements) {
  return elements == 0 ? pointer : advance(pointer, type, indexConstant(b, elements));
}

Value Memory::lanePointers(const Access &access) {
  Value offsets = laneOffsets(b, access.stride, access.count, access.count);
  if (access.offsets)
    offsets = emitter.apply(Opcode::Add, ElementType::I64,
                            {offsets, resize(b, access.offsets, access.count, access.count)});
  return advance(access.pointer, access.type, offsets);
}

Value Memory::loadScalar(Value pointer, ElementType type) {
  return LLVM::LoadOp::create(b, emitter.memoryType(type), pointer, byteWidth(type));
}

/// Exactly `count` lanes, in their memory type.
Value Memory::loadLanes(const Access &access, Value mask) {
  Type type = withLanes(emitter.memoryType(access.type), access.count);
  unsigned alignment = byteWidth(access.type);
  if (access.isContiguous() && !mask)
    return LLVM::LoadOp::create(b, type, access.pointer, alignment);
  Value result = LLVM::ZeroOp::create(b, type);
  if (access.isContiguous())
    return LLVM::MaskedLoadOp::create(b, type, access.pointer, mask, result, alignment);
  if (mask || access.offsets) {
    mask = mask ? mask : emitter.integer(withLanes(b.getI1Type(), access.count), 1);
    return LLVM::masked_gather::create(b, type, lanePointers(access), mask, result, alignment);
  }
  for (int64_t lane = 0; lane < access.count; ++lane) {
    Value pointer = advance(access.pointer, access.type, lane * access.stride);
    result = vector::InsertOp::create(b, loadScalar(pointer, access.type), result, lane);
  }
  return result;
}

Value Memory::load(const Access &access, Value mask) {
  auto loadVector = [&](Value laneMask) {
    Value loaded = resize(b, loadLanes(access, laneMask), access.count, access.lanes);
    return emitter.fromMemory(loaded, access.type);
  };
  if (!mask)
    return access.isUniform()
               ? emitter.fromMemory(loadScalar(access.pointer, access.type), access.type)
               : loadVector({});

  auto unmasked = [&] { return Values{load(access)}; };
  auto zero = [&] {
    int64_t lanes = access.isUniform() ? kScalar : access.lanes;
    return Values{LLVM::ZeroOp::create(b, withLanes(emitter.registerType(access.type), lanes))};
  };
  if (lanesOf(mask) == kScalar)
    return emitIf(b, mask, unmasked, zero)[0];
  if (access.isUniform())
    return emitter.apply(Opcode::Select, access.type,
                         {mask, load(access, anyLane(b, mask)), zero()[0]});
  // The masks of pads and concatenations are the same in all lanes, except at the seams.
  auto masked = [&] { return Values{loadVector(resize(b, mask, access.count, access.count))}; };
  auto notAll = [&] { return emitIf(b, anyLane(b, mask), masked, zero); };
  return emitIf(b, allLanes(b, mask), unmasked, notAll)[0];
}

void Memory::storeLanes(const Access &access, Value value, Value mask) {
  unsigned alignment = byteWidth(access.type);
  if (access.isContiguous() && mask) {
    LLVM::MaskedStoreOp::create(b, value, access.pointer, mask, alignment);
  } else if (access.isContiguous()) {
    LLVM::StoreOp::create(b, value, access.pointer, alignment);
  } else if (mask || access.offsets) {
    mask = mask ? mask : emitter.integer(withLanes(b.getI1Type(), access.count), 1);
    LLVM::masked_scatter::create(b, value, lanePointers(access), mask, alignment);
  } else {
    for (int64_t lane = 0; lane < access.count; ++lane)
      LLVM::StoreOp::create(b, vector::ExtractOp::create(b, value, lane),
                            advance(access.pointer, access.type, lane * access.stride), alignment);
  }
}

void Memory::store(const Access &access, Value value, Value mask) {
  auto trim = [&](Value vector) { return resize(b, vector, access.count, access.count); };
  auto write = [&](Value laneMask) {
    Value stored = emitter.broadcast(emitter.toMemory(value, access.type), access.lanes);
    if (access.lanes == kScalar)
      LLVM::StoreOp::create(b, stored, access.pointer, byteWidth(access.type));
    else
      storeLanes(access, trim(stored), laneMask);
  };
  auto unmasked = [&] { write({}); };
  if (!mask)
    return unmasked();
  if (lanesOf(mask) == kScalar)
    return emitWhen(b, mask, unmasked);
  auto notAll = [&] { emitWhen(b, anyLane(b, mask), [&] { write(trim(mask)); }); };
  emitWhen(b, allLanes(b, mask), unmasked, notAll);
}

void Memory::stream(const Access &access, Value value, int64_t alignment) {
  auto cached = [&] { store(access, value); };
  auto streamed = [&] {
    Value stored = emitter.broadcast(emitter.toMemory(value, access.type), access.lanes);
    stored = resize(b, stored, access.count, access.count);
    LLVM::StoreOp::create(b, stored, access.pointer, alignment).setNontemporal(true);
  };
  if (access.count * byteWidth(access.type) % alignment != 0)
    return cached();
  Value address = LLVM::PtrToIntOp::create(b, b.getI64Type(), access.pointer);
  Value rest =
      emitter.apply(Opcode::And, ElementType::I64, {address, indexConstant(b, alignment - 1)});
  emitWhen(b, emitter.cast(rest, ElementType::I64, ElementType::I1), cached, streamed);
}

void Memory::fence() { LLVM::FenceOp::create(b, LLVM::AtomicOrdering::seq_cst); }

void Memory::prefetch(const Access &access) {
  int64_t lanesPerLine = kCacheLineBytes / byteWidth(access.type);
  for (int64_t lane = 0; lane < access.count; lane += lanesPerLine)
    LLVM::Prefetch::create(b, advance(access.pointer, access.type, lane), /*rw=*/0,
                           /*hint=*/2, /*cache=*/1);
}

} // namespace meshfuse::codegen::cpu
