// Functions are planned callees first, in three steps: copy what would be overwritten while it is
// still needed; copy results that cannot be made where the caller wants them; and give every other
// storage a place in scratch.

#include "Aliases.h"
#include "PassSupport.h"
#include "Scheduling/Tenancies.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_PLANMEMORY
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// What wide loads and the libraries like best. The passes cannot see an executable's
/// kScratchAlignment, which its verifier demands of every offset, so this must be a multiple of it.
constexpr int64_t kAlignment = 256;

/// Gives `operand` a copy of its value, made just before its op.
void copyOperand(OpOperand &operand) {
  Value value = operand.get();
  Operation *user = operand.getOwner();
  OpBuilder builder(user);
  ArrayAttr map = builder.getI64ArrayAttr(llvm::to_vector(llvm::seq(tensorType(value).getRank())));
  auto copy = KernelOp::create(builder, user->getLoc(), value.getType(), value,
                               builder.getArrayAttr(map), ArrayRef<int64_t>());
  Block *body = builder.createBlock(&copy.getRegion(), {}, value.getType(), value.getLoc());
  YieldOp::create(builder, user->getLoc(), body->getArguments());
  operand.set(copy.getResult(0));
}

/// Whether `kernel` reads `input` only at the position that it is writing.
bool readsInStep(KernelOp kernel, BlockArgument input) {
  // A product's epilogue runs once for each element, as an elementwise kernel does.
  bool isProduct = !kernel.getBody()->getOps<EinsumOp>().empty();
  if (!(kernel.getInner().empty() || isProduct) || !llvm::all_equal(kernel.getMaps()))
    return false;
  DenseSet<Value> dependent = {input};
  for (Operation &op : kernel.getBody()->without_terminator()) {
    if (llvm::none_of(op.getOperands(), [&](Value operand) { return dependent.contains(operand); }))
      continue;
    if (!isElementwise(&op))
      return false;
    dependent.insert(op.getResult(0));
  }
  return true;
}

DenseSet<unsigned> getAliasedResults(func::FuncOp function) {
  DenseSet<unsigned> results;
  for (unsigned argument : llvm::seq(function.getNumArguments()))
    if (std::optional<unsigned> result = getAliasedResult(function, argument))
      results.insert(*result);
  return results;
}

/// The result of `call` that becomes the new value of the state that `input` alone reads.
std::optional<unsigned> findNewState(CallOp call, unsigned input) {
  auto caller = cast<func::FuncOp>(call->getParentOp());
  auto state = dyn_cast<BlockArgument>(call.getOperand(input));
  std::optional<unsigned> alias =
      state && state.hasOneUse() ? getAliasedResult(caller, state.getArgNumber()) : std::nullopt;
  auto result = alias ? dyn_cast<OpResult>(getReturn(caller)->getOperand(*alias)) : OpResult();
  if (!result || result.getOwner() != call)
    return std::nullopt;
  return result.getResultNumber();
}

/// Makes an argument state of its function if every call passes state that one result replaces.
/// The callee can then write the new value in place, where the caller would have to copy it.
void passStateDown(ArrayRef<func::FuncOp> bottomUp) {
  DenseMap<StringRef, SmallVector<CallOp>> calls;
  for (func::FuncOp function : llvm::reverse(bottomUp)) {
    SmallVector<CallOp> callers = calls.lookup(function.getName());
    DenseSet<unsigned> taken = getAliasedResults(function);
    Aliases aliases;
    for (unsigned input : llvm::seq(callers.empty() ? 0 : function.getNumArguments())) {
      std::optional<unsigned> result = findNewState(callers.front(), input);
      if (result && !getAliasedResult(function, input) &&
          llvm::all_of(callers, [&](CallOp call) { return findNewState(call, input) == result; }) &&
          taken.insert(*result).second)
        aliases.emplace_back(input, *result);
    }
    addAliases(function, aliases);
    for (CallOp call : function.getOps<CallOp>())
      calls[call.getCallee()].push_back(call);
  }
}

class FunctionPlanner {
public:
  FunctionPlanner(func::FuncOp function, const SymbolTable &symbols, MeshTable &meshes,
                  ArrayRef<DeviceId> classes)
      : function(function), symbols(symbols), meshes(meshes), classes(classes),
        builder(function.getContext()) {}

  LogicalResult run() {
    if (function.getName() != kMainName && !function->hasAttr(attr::kBind))
      inferAliases();
    for (BlockArgument argument : function.getArguments())
      if (std::optional<unsigned> result = getAliasedResult(function, argument.getArgNumber()))
        aliasedArguments[*result] = argument;
    copyBeforeUpdates();
    copySharedResults();
    copyIntoState();
    return assignBuffers();
  }

private:
  /// Valid until the next call. It does not see the copies that are made meanwhile.
  const StorageAnalysis &analyze() {
    if (!latest || std::exchange(hasChanged, false))
      latest.emplace(function, symbols);
    return *latest;
  }

  void copy(OpOperand &operand) {
    copyOperand(operand);
    hasChanged = true;
  }

  /// Lets a callee update an argument in place, if it returns it and needs the old value no more.
  void inferAliases() {
    const StorageAnalysis &analysis = analyze();
    DenseSet<Value> blocked;
    for (Operation *op : listOps(function))
      for (OpResult result : op->getResults())
        if (OpOperand *updated = analysis.getUpdated(result);
            updated && !analysis.isLastUse(*updated))
          blocked.insert(analysis.getStorage(result));
    DenseSet<unsigned> taken = getAliasedResults(function);

    for (OpOperand &result : getReturn(function)->getOpOperands()) {
      auto argument = dyn_cast<BlockArgument>(analysis.getStorage(result.get()));
      if (argument && analysis.getContent(result.get()) != argument &&
          !blocked.contains(argument) && argument.getType() == result.get().getType() &&
          !taken.contains(result.getOperandNumber()) &&
          !getAliasedResult(function, argument.getArgNumber()))
        function.setArgAttr(argument.getArgNumber(), attr::kAlias,
                            builder.getI64IntegerAttr(result.getOperandNumber()));
    }
  }

  /// Whether `storage` is an op's own, and not an argument or a stored constant.
  static bool isFresh(Value storage) {
    return storage.getDefiningOp() && !storage.getDefiningOp<ConstantOp>();
  }

  void copyBeforeUpdates() {
    const StorageAnalysis &analysis = analyze();
    SmallVector<OpOperand *> shared;
    for (Operation *op : listOps(function)) {
      for (OpResult result : op->getResults()) {
        OpOperand *updated = analysis.getUpdated(result);
        if (!updated)
          continue;
        Value content = analysis.getContent(updated->get());
        auto argument = dyn_cast<BlockArgument>(content);
        bool isWritable = argument ? getAliasedResult(function, argument.getArgNumber()).has_value()
                                   : isFresh(content);
        if (!isWritable || !analysis.isLastUse(*updated))
          shared.push_back(updated);
      }
    }
    for (OpOperand *operand : shared)
      copy(*operand);
  }

  /// Afterwards each result has a storage to itself: a fresh one, or its own state.
  void copySharedResults() {
    const StorageAnalysis &analysis = analyze();
    DenseSet<Value> claimed;
    for (OpOperand &result : getReturn(function)->getOpOperands()) {
      Value storage = analysis.getStorage(result.get());
      if (storage != aliasedArguments.lookup(result.getOperandNumber()) &&
          (!isFresh(storage) || !claimed.insert(storage).second))
        copy(result);
    }
  }

  /// Whether `storage` can be the memory of `state` from its start.
  static bool canOverwrite(const StorageAnalysis &analysis, Value storage, Value state) {
    size_t start = analysis.getPosition(storage.getDefiningOp());
    auto kernel = storage.getDefiningOp<KernelOp>();
    if (start != analysis.getEnd(state) || !kernel)
      return start > analysis.getEnd(state);
    return llvm::all_of(kernel.getBody()->getArguments(), [&](BlockArgument input) {
      return analysis.getStorage(kernel.getOperand(input.getArgNumber())) != state ||
             readsInStep(kernel, input);
    });
  }

  void copyIntoState() {
    const StorageAnalysis &analysis = analyze();
    for (auto [index, state] : aliasedArguments) {
      OpOperand &result = getReturn(function)->getOpOperand(index);
      Value storage = analysis.getStorage(result.get());
      if (storage != state && !canOverwrite(analysis, storage, state))
        copy(result);
    }
  }

  BufferAttr getBuffer(BufferSpace space, unsigned index, ArrayRef<int64_t> offsets = {}) {
    return BufferAttr::get(builder.getContext(), space, index, offsets);
  }

  /// The buffers of the storages that belong to the caller.
  DenseMap<Value, BufferAttr> findCallerBuffers(const StorageAnalysis &analysis) {
    DenseMap<Value, BufferAttr> buffers;
    for (BlockArgument argument : function.getArguments())
      buffers[argument] = getBuffer(BufferSpace::Argument, argument.getArgNumber());
    for (OpOperand &result : getReturn(function)->getOpOperands()) {
      BlockArgument state = aliasedArguments.lookup(result.getOperandNumber());
      buffers[analysis.getStorage(result.get())] =
          state ? getBuffer(BufferSpace::Argument, state.getArgNumber())
                : getBuffer(BufferSpace::Result, result.getOperandNumber());
    }
    return buffers;
  }

  /// By class.
  SmallVector<int64_t> getBytes(Tenant tenant) {
    if (auto storage = dyn_cast<Value>(tenant)) {
      const TensorLayout &layout = meshes.getLayout(storage);
      return llvm::map_to_vector(classes, [&](DeviceId device) { return layout.bytesOn(device); });
    }
    Operation *callee =
        symbols.lookup(cast<CallOp>(cast<Operation *>(tenant)).getCalleeAttr().getAttr());
    return llvm::to_vector(
        callee->getAttrOfType<DenseI64ArrayAttr>(attr::kScratchBytes).asArrayRef());
  }

  /// By class, with an offset for each tenant. A class packs only what takes any of its memory.
  SmallVector<Arena> pack(const Tenancies &tenancies) {
    struct Demand {
      std::vector<uint32_t> tenants;
      std::vector<Lifetime> lifetimes;
      std::vector<int64_t> sizes;
    };
    std::vector<Demand> demands(classes.size());
    std::vector<SmallVector<std::pair<Demand *, int64_t>, 1>> shares(tenancies.tenants.size());
    for (auto [tenant, share] : llvm::zip_equal(tenancies.tenants, shares))
      for (auto [demand, size] : llvm::zip_equal(demands, getBytes(tenant)))
        if (size > 0)
          share.emplace_back(&demand, size);
    for (const auto &[tenant, lifetime, loanEnd] : tenancies.lives) {
      for (auto [demand, size] : shares[tenant]) {
        demand->tenants.push_back(tenant);
        demand->lifetimes.push_back({lifetime.first, std::max(lifetime.last, loanEnd)});
        demand->sizes.push_back(size);
      }
    }
    return llvm::map_to_vector(demands, [&](const Demand &demand) {
      Arena packed = packArena(demand.lifetimes, demand.sizes, kAlignment);
      Arena arena{std::vector<int64_t>(tenancies.tenants.size()), packed.bytes};
      for (auto [tenant, offset] : llvm::zip_equal(demand.tenants, packed.offsets))
        arena.offsets[tenant] = offset;
      return arena;
    });
  }

  LogicalResult assignBuffers() {
    const StorageAnalysis &analysis = analyze();
    DenseMap<Value, BufferAttr> buffers = findCallerBuffers(analysis);
    Tenancies tenancies = findTenancies(Unrolling(function), analysis, meshes, [&](Value storage) {
      return isFresh(storage) && !buffers.contains(storage);
    });
    SmallVector<Arena> arenas = pack(tenancies);
    if (llvm::any_of(arenas, [](const Arena &arena) { return arena.bytes > kMaxElements * 8; }))
      return emitError(function.getLoc())
             << "@" << function.getName() << " needs more than 2^51 bytes of scratch";
    function->setAttr(attr::kScratchBytes,
                      builder.getDenseI64ArrayAttr(llvm::map_to_vector(
                          arenas, [](const Arena &arena) { return arena.bytes; })));
    for (auto [index, tenant] : llvm::enumerate(tenancies.tenants)) {
      auto offsets =
          llvm::map_to_vector(arenas, [&](const Arena &arena) { return arena.offsets[index]; });
      BufferAttr buffer = getBuffer(BufferSpace::Scratch, 0, offsets);
      if (auto storage = dyn_cast<Value>(tenant))
        buffers[storage] = buffer;
      else
        cast<Operation *>(tenant)->setAttr(attr::kScratch, buffer);
    }

    for (Operation *op : listOps(function)) {
      auto attributes = llvm::map_to_vector(op->getResults(), [&](Value result) -> Attribute {
        return buffers.lookup(analysis.getStorage(result));
      });
      if (!llvm::is_contained(attributes, Attribute()))
        op->setAttr(attr::kBuffers, builder.getArrayAttr(attributes));
    }
    return success();
  }

  func::FuncOp function;
  const SymbolTable &symbols;
  MeshTable &meshes;
  /// One device of each class.
  ArrayRef<DeviceId> classes;
  Builder builder;
  std::optional<StorageAnalysis> latest;
  bool hasChanged = false;
  /// By the result that takes over their memory.
  llvm::MapVector<unsigned, BlockArgument> aliasedArguments;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyStage(module, Stage::Scheduled)))
      return signalPassFailure();
    SmallVector<DeviceId> classes;
    if (auto attribute = module->getAttrOfType<ArrayAttr>(attr::kClasses))
      for (Attribute entry : attribute)
        if (auto devices = dyn_cast<DenseI32ArrayAttr>(entry); devices && !devices.empty())
          classes.push_back(devices[0]);
    if (classes.empty()) {
      emitError(module.getLoc(), "the program needs --mf-classify-devices first");
      return signalPassFailure();
    }

    SymbolTable symbols(module);
    MeshTable meshes(module);
    SmallVector<func::FuncOp> functions = getFunctionsBottomUp(module);
    passStateDown(functions);
    for (func::FuncOp function : functions)
      if (failed(FunctionPlanner(function, symbols, meshes, classes).run()))
        return signalPassFailure();
  }
};

} // namespace
} // namespace meshfuse
