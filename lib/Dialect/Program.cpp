#include "meshfuse/Dialect/Program.h"

#include "meshfuse/Dialect/Training.h"
#include "meshfuse/Dialect/Types.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace meshfuse {
namespace {

constexpr size_t kMaxCallDepth = 64;
/// Of a function's arguments, and the operands and results of its ops. No sum of the bytes of
/// some of them can then overflow.
constexpr double kMaxFunctionElements = 0x1p57;
/// Of the loops of one product or attention.
constexpr double kMaxIterations = 0x1p60;

/// An empty dimension counts as one element, since the others still have strides.
double extentOf(ArrayRef<int64_t> sizes) {
  double extent = 1;
  for (int64_t size : sizes)
    extent *= static_cast<double>(std::max<int64_t>(size, 1));
  return extent;
}

double sumElements(ValueRange values) {
  double elements = 0;
  for (Value value : values)
    if (auto tensor = dyn_cast<RankedTensorType>(value.getType()))
      elements += extentOf(tensor.getShape());
  return elements;
}

/// Zero for an op that loops over no more than its largest tensor.
double countIterations(Operation *op) {
  if (isa<AttentionOp, AttentionGradientOp>(op))
    return extentOf(shapeOf(op->getOperand(0))) * extentOf(shapeOf(op->getOperand(1))[1]);
  auto einsum = dyn_cast<EinsumOp>(op);
  if (!einsum)
    return 0;
  auto terms = einsum.getSubscripts();
  double iterations = extentOf(shapeOf(einsum.getLhs()));
  for (auto [letter, size] : llvm::zip_equal(terms[1], shapeOf(einsum.getRhs())))
    iterations *= terms[0].contains(letter) ? 1 : extentOf(size);
  return iterations;
}

/// The calls in each function that has any.
using Calls = DenseMap<Operation *, SmallVector<Operation *>>;

void noteIfCall(Operation *op, func::FuncOp function, Calls &calls) {
  if (isa<CallOp, func::CallOp>(op))
    calls[function].push_back(op);
}

/// Orders functions by depth-first search, which also finds recursion.
class CallOrder {
public:
  CallOrder(ModuleOp module, Calls calls) : symbols(module), calls(std::move(calls)) {}

  /// The longest chain of functions that begins at `function`; none after an error.
  std::optional<size_t> visit(func::FuncOp function) {
    if (auto known = depths.find(function); known != depths.end())
      return known->second;
    path.insert(function);
    size_t depth = 1;
    for (Operation *op : calls.lookup(function)) {
      auto callee =
          symbols.lookup<func::FuncOp>(op->getAttrOfType<FlatSymbolRefAttr>("callee").getAttr());
      if (path.contains(callee)) {
        emitError(op->getLoc()) << "@" << callee.getName() << " calls itself; calls cannot recurse";
        return std::nullopt;
      }
      std::optional<size_t> below = path.size() < kMaxCallDepth ? visit(callee) : kMaxCallDepth;
      if (!below)
        return std::nullopt;
      depth = std::max(depth, *below + 1);
      if (depth > kMaxCallDepth) {
        emitError(op->getLoc()) << "calls nest deeper than the limit of " << kMaxCallDepth;
        return std::nullopt;
      }
    }
    path.pop_back();
    order.push_back(function);
    return depths[function] = depth;
  }

  SmallVector<func::FuncOp> takeOrder() { return std::move(order); }

private:
  SymbolTable symbols;
  Calls calls;
  llvm::SetVector<Operation *> path;
  DenseMap<Operation *, size_t> depths;
  SmallVector<func::FuncOp> order;
};

class ProgramVerifier {
public:
  explicit ProgramVerifier(ModuleOp module) : meshes(module) {}

  LogicalResult verifyFunction(func::FuncOp function) {
    if (!llvm::hasSingleElement(function.getBody()))
      return emitError(function.getLoc())
             << "@" << function.getName() << " needs a body of one block";
    for (BlockArgument argument : function.getArguments())
      if (failed(verifyType(argument.getType(), argument.getLoc())))
        return failure();
    double elements = sumElements(function.getArguments());
    WalkResult walk = function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      noteIfCall(op, function, calls);
      elements += sumElements(op->getOperands()) + sumElements(op->getResults());
      return WalkResult(verifyOp(op));
    });
    if (!walk.wasInterrupted() && elements > kMaxFunctionElements)
      return emitError(function.getLoc()) << "the tensors of @" << function.getName()
                                          << " are together above the limit of 2^57 elements";
    return failure(walk.wasInterrupted());
  }

  Calls takeCalls() { return std::move(calls); }

private:
  LogicalResult verifyOp(Operation *op) {
    if (!isa_and_present<MFDialect>(op->getDialect()) &&
        !isa<func::CallOp, func::ReturnOp, ShardingRuleOpInterface>(op))
      return emitError(op->getLoc())
             << "'" << op->getName() << "' is not an mf op, and has no sharding rule";
    for (Type type : op->getResultTypes())
      if (failed(verifyType(type, op->getLoc())))
        return failure();
    if (countIterations(op) > kMaxIterations)
      return emitError(op->getLoc())
             << "'" << op->getName() << "' is above the limit of 2^60 multiplications";
    auto communication = dyn_cast<CommunicationOpInterface>(op);
    for (unsigned index = 0; communication && index < op->getNumResults(); ++index) {
      Exchange exchange = meshes.getExchange(communication, index);
      if (Status status = exchange.verify(); !status.ok())
        return emitError(op->getLoc()) << status.error().message();
      if (ExchangeKind kind = communication.getExchangeKind();
          kind != ExchangeKind::SendRecv && kind != exchange.kind())
        return emitError(op->getLoc()) << "'" << op->getName() << "' has the shardings of "
                                       << StringRef(nameOf(exchange.kind()));
    }
    return success();
  }

  LogicalResult verifyType(Type type, Location location) {
    if (!verified.insert(type).second)
      return success();
    Status status = checkType(type);
    return status.ok() ? success()
                       : emitError(location) << status.error().message() << ", in " << type;
  }

  Status checkType(Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !tensor.hasStaticShape())
      return Error("expected a tensor with a static shape");
    if (!toElementType(tensor.getElementType()))
      return Error("expected the element type f64, f32, f16, bf16, i64, i32, i8 or i1");
    if (!tensor.getEncoding())
      return Sharding::replicated(Mesh(), tensor.getRank()).verify(tensor.getShape());
    if (!getShardingAttr(type))
      return Error("expected an #mf.sharding as the encoding");
    MF_ASSIGN(Sharding sharding, meshes.resolve(getShardingAttr(type)));
    return sharding.verify(tensor.getShape());
  }

  MeshTable meshes;
  DenseSet<Type> verified;
  Calls calls;
};

/// That `mf.trainable` and `mf.batch` fit the argument's type, and its other attributes.
LogicalResult verifyTrainingRole(func::FuncOp main, BlockArgument argument) {
  unsigned index = argument.getArgNumber();
  auto reject = [&] {
    return emitError(argument.getLoc()) << "argument " << index << " of @" << kMainName;
  };
  RankedTensorType type = tensorType(argument);
  bool isTrainable = main.getArgAttr(index, attr::kTrainable) != nullptr;
  if (isTrainable && !isa<FloatType>(type.getElementType()))
    return reject() << " is trainable, so it must hold floats, but holds " << type.getElementType();
  auto batch = main.getArgAttrOfType<IntegerAttr>(index, attr::kBatch);
  if (batch && batch.getValue().uge(type.getRank()))
    return reject() << " has 'mf.batch' = " << batch.getValue().getLimitedValue()
                    << ", but its rank is " << type.getRank();
  if (batch && (isTrainable || main.getArgAttr(index, attr::kWeight)))
    return reject() << " has 'mf.batch', but micro-batches cannot split a weight";
  return success();
}

LogicalResult verifyArguments(func::FuncOp main) {
  DenseSet<Attribute> names;
  for (BlockArgument argument : main.getArguments()) {
    if (failed(verifyTrainingRole(main, argument)))
      return failure();
    Attribute name = main.getArgAttr(argument.getArgNumber(), attr::kName);
    if (name && !names.insert(name).second)
      return emitError(argument.getLoc()) << "two arguments are named " << name;
  }
  return success();
}

} // namespace

LogicalResult verifyProgram(ModuleOp module) {
  auto main = module.lookupSymbol<func::FuncOp>(kMainName);
  if (!main)
    return emitError(module.getLoc()) << "the program has no function @" << kMainName;
  ProgramVerifier verifier(module);
  for (Operation &op : module.getOps()) {
    if (!isa<MeshOp, func::FuncOp>(op))
      return emitError(op.getLoc())
             << "expected mf.mesh or func.func, but found '" << op.getName() << "'";
    if (auto function = dyn_cast<func::FuncOp>(op);
        function && failed(verifier.verifyFunction(function)))
      return failure();
  }
  CallOrder order(module, verifier.takeCalls());
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (!order.visit(function))
      return failure();
  return verifyArguments(main);
}

SmallVector<func::FuncOp> getFunctionsBottomUp(ModuleOp module) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  if (functions.size() == 1)
    return functions;
  Calls calls;
  for (func::FuncOp function : functions)
    for (Operation &op : function.getOps())
      noteIfCall(&op, function, calls);
  CallOrder order(module, std::move(calls));
  for (func::FuncOp function : functions)
    order.visit(function);
  return order.takeOrder();
}

std::optional<unsigned> getAliasedResult(func::FuncOp function, unsigned argument) {
  if (auto alias = function.getArgAttrOfType<IntegerAttr>(argument, attr::kAlias))
    return static_cast<unsigned>(alias.getValue().getLimitedValue());
  return std::nullopt;
}

std::string describeLocation(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  return place ? concat(place.getFilename().str(), ":", place.getLine(), ":", place.getColumn())
               : "";
}

} // namespace meshfuse
