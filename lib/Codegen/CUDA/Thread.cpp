#include "Thread.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace meshfuse::codegen::cuda {

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
/// The block's dynamic shared memory. Every launch carves its arrays from it.
constexpr StringLiteral kSharedSymbol = "meshfuse_shared";

int64_t KernelCode::reserveWorkspace(int64_t bytes) {
  const int64_t offset = roundUp(kernel.workspaceBytes, kAccessBytes);
  kernel.workspaceBytes = offset + bytes;
  return offset;
}

int64_t widthOf(Value packet) { return std::max<int64_t>(lanesOf(packet), 1); }

Thread::Thread(KernelCode &code, StringRef strategy, int64_t blocks, int64_t threads,
               int residentBlocks)
    : ImplicitLocOpBuilder(code.module.getLoc(), code.module.getContext()), code(code),
      launch(code.kernel.launches.size()) {
  const std::string symbol = concat(code.name, "_", launch, "_", strategy.str());
  code.mostBlocks = std::max(code.mostBlocks, blocks);
  code.kernel.launches.push_back(
      {.symbol = symbol, .grid = {uint32_t(blocks), 1, 1}, .block = {uint32_t(threads), 1, 1}});

  SmallVector<Type> parameters(code.bufferCount + 1,
                               LLVM::LLVMPointerType::get(getContext(), kGlobalSpace));
  parameters.append(code.kernel.originCount, getI64Type());
  setInsertionPointToEnd(code.module.getBody());
  function = LLVM::LLVMFuncOp::create(
      *this, symbol,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(getContext()), parameters));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                    getDenseI32ArrayAttr({int32_t(threads), 1, 1}));
  // Without this, ptxas delays loads, and even spills, to fit more blocks.
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), getI32IntegerAttr(residentBlocks));
  setInsertionPointToStart(function.addEntryBlock(*this));
  setInsertionPoint(LLVM::ReturnOp::create(*this, ValueRange()));

  auto threadId = NVVM::ThreadIdXOp::create(*this, getI32Type());
  threadId.setRangeAttr(LLVM::ConstantRangeAttr::get(getContext(), 32, 0, threads));
  threadIndex = Index(*this, threadId, threads - 1);
  blockIndex = Index(*this, NVVM::BlockIdXOp::create(*this, getI32Type()), blocks - 1);
}

Value Thread::origin(size_t slot) { return function.getArgument(code.bufferCount + 1 + slot); }

//===------------------------------------------------------------------------------------------===//
// Values
//===------------------------------------------------------------------------------------------===//

Type Thread::typeOf(ElementType type, int64_t lanes) {
  return withLanes(math().registerType(type), lanes == 1 ? kScalar : lanes);
}

Value Thread::real(double value) { return math().real(getF32Type(), value); }

Value Thread::integer(int64_t value, unsigned bits) {
  return math().integer(getIntegerType(bits), value);
}

Value Thread::lane(Value packet, int64_t lane) {
  return widthOf(packet) == 1 ? packet : createOrFold<vector::ExtractOp>(packet, lane);
}

Value Thread::pack(ArrayRef<Value> lanes) {
  if (lanes.size() == 1)
    return lanes.front();
  auto type = VectorType::get({int64_t(lanes.size())}, lanes.front().getType());
  return vector::FromElementsOp::create(*this, type, lanes);
}

Value Thread::spread(Value packet, int64_t lanes) {
  return lanes == 1 ? packet : math().broadcast(packet, lanes);
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

static ElementType storedAs(ElementType type) {
  return type == ElementType::I1 ? ElementType::I8 : type;
}

Pointer Thread::buffer(size_t slot, ElementType type, bool readOnly) {
  return {function.getArgument(slot), type, readOnly};
}

Pointer Thread::workspace(int64_t byteOffset, ElementType type) {
  return advance(buffer(code.bufferCount, type, false), byteOffset / byteWidth(type));
}

Pointer Thread::allocateShared(ElementType type, int64_t elements) {
  auto global = code.module.lookupSymbol<LLVM::GlobalOp>(kSharedSymbol);
  if (!global) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(code.module.getBody());
    global = LLVM::GlobalOp::create(*this, LLVM::LLVMArrayType::get(getI8Type(), 0),
                                    /*isConstant=*/false, LLVM::Linkage::External, kSharedSymbol,
                                    Attribute(), kAccessBytes, kSharedSpace);
  }
  const int64_t offset = sharedBytes / byteWidth(type);
  sharedBytes += roundUp(elements * byteWidth(type), kAccessBytes);
  uint32_t &most = code.kernel.launches[launch].dynamicSharedBytes;
  most = std::max<uint32_t>(most, sharedBytes);
  return advance({LLVM::AddressOfOp::create(*this, global), type}, offset);
}

void Thread::releaseShared() {
  if (std::exchange(sharedBytes, 0) != 0)
    barrier();
}

Pointer Thread::advance(Pointer pointer, const Index &elements) {
  Value base = elements.base();
  if (base && base.getType().isInteger(32))
    base = arith::ExtUIOp::create(*this, getI64Type(), base);
  return advance(pointer, base, elements.offset());
}

Pointer Thread::advance(Pointer pointer, Value elements, int64_t constant) {
  for (Value step : {elements, constant ? integer(constant, 64) : Value()})
    if (step)
      pointer.address = LLVM::GEPOp::create(*this, pointer.address.getType(),
                                            typeOf(storedAs(pointer.type)), pointer.address, step);
  return pointer;
}

static unsigned alignmentOf(Pointer pointer, int64_t lanes, int64_t aligned) {
  return std::min((aligned ? aligned : lanes) * byteWidth(pointer.type), kAccessBytes);
}

Value Thread::load(Pointer pointer, int64_t lanes, int64_t aligned) {
  Value packet = LLVM::LoadOp::create(*this, typeOf(storedAs(pointer.type), lanes), pointer.address,
                                      alignmentOf(pointer, lanes, aligned), /*isVolatile=*/false,
                                      /*isNonTemporal=*/false, /*isInvariant=*/pointer.readOnly);
  return math().fromMemory(packet, pointer.type);
}

void Thread::store(Pointer pointer, Value packet, int64_t aligned) {
  LLVM::StoreOp::create(*this, math().toMemory(packet, pointer.type), pointer.address,
                        alignmentOf(pointer, widthOf(packet), aligned));
}

//===------------------------------------------------------------------------------------------===//
// Control flow
//===------------------------------------------------------------------------------------------===//

Condition Thread::less(const Index &a, const Index &b) {
  if (a.largest() < b.offset())
    return {};
  const unsigned bits = bitsFor(std::max(a.largest(), b.largest()));
  Value left = a.value(*this, bits);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, left, b.value(*this, bits));
}

Condition Thread::both(Condition a, Condition b) {
  if (!a || !b)
    return a ? a : b;
  return arith::AndIOp::create(*this, a, b);
}

Value Thread::select(Condition condition, Value ifTrue, Value ifFalse) {
  if (!condition)
    return ifTrue;
  return math().apply(Opcode::Select, ElementType::I1, {condition, ifTrue, ifFalse});
}

void Thread::when(Condition condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

Values Thread::when(Condition condition, const Values &otherwise, function_ref<Values()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, ValueRange(otherwise).getTypes(), condition,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(*this, body());
  setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  return branch.getResults();
}

Values Thread::loop(const Index &begin, const Index &end, Values state,
                    function_ref<void(const Index &, Values &)> body) {
  if (end.largest() <= begin.offset())
    return state;
  const unsigned bits = bitsFor(std::max(begin.largest(), end.largest()));
  const Values bounds{begin.value(*this, bits), end.value(*this, bits), integer(1, bits)};
  auto loop = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], state,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  state = Values(loop.getRegionIterArgs());
  body(Index(*this, loop.getInductionVar(), end.largest() - 1), state);
  scf::YieldOp::create(*this, state);
  return loop.getResults();
}

//===------------------------------------------------------------------------------------------===//
// Cooperation
//===------------------------------------------------------------------------------------------===//

void Thread::barrier() { NVVM::Barrier0Op::create(*this); }

Value Thread::shuffleScalar(NVVM::ShflKind kind, Value scalar, Value operand) {
  Type type = scalar.getType();
  const unsigned bits = type.getIntOrFloatBitWidth();
  if (bits < 32) {
    Value word = arith::ExtUIOp::create(*this, getI32Type(), scalar);
    return arith::TruncIOp::create(*this, type, shuffleScalar(kind, word, operand));
  }
  if (bits > 32) {
    Value words = LLVM::BitcastOp::create(*this, typeOf(ElementType::I32, 2), scalar);
    return LLVM::BitcastOp::create(*this, type, math().mapLanes(words, [&](Value w) {
      return shuffleScalar(kind, w, operand);
    }));
  }
  // The last operand is the lane that a source may not lie beyond.
  const Values masks{integer(-1), integer(kind == NVVM::ShflKind::up ? 0 : kWarpSize - 1)};
  return NVVM::ShflOp::create(*this, type, masks[0], scalar, operand, masks[1], kind, UnitAttr());
}

Value Thread::shuffle(NVVM::ShflKind kind, Value packet, const Index &operand) {
  Value lanes = operand.value(*this, 32);
  return math().mapLanes(packet, [&](Value scalar) { return shuffleScalar(kind, scalar, lanes); });
}

Value Thread::ballot(Value condition) {
  return NVVM::VoteSyncOp::create(*this, getI32Type(), integer(-1), condition,
                                  NVVM::VoteSyncKind::ballot);
}

} // namespace meshfuse::codegen::cuda
