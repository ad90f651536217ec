#include "Draft.h"

#include "Diagnostics.h"
#include "meshfuse/Dialect/Program.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/APSInt.h"

namespace meshfuse {

ProgramBuilder::Draft::Draft() {
  context.loadDialect<MFDialect>();
  module = mlir::ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToStart(module->getBody());
  main = mlir::func::FuncOp::create(builder, builder.getUnknownLoc(), kMainName,
                                    builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(main.addEntryBlock());
}

void ProgramBuilder::Draft::attempt(const SourceLocation &at, llvm::function_ref<Status()> action) {
  if (!status.ok())
    return;
  // An action may make attempts of its own.
  Status outcome = action();
  if (outcome.ok() || !status.ok())
    return;
  std::string place = describeLocation(locate(at));
  status = outcome.error().message().starts_with(place) ? outcome : outcome.error().at(place);
}

mlir::Location ProgramBuilder::Draft::locate(const SourceLocation &at) {
  return mlir::FileLineColLoc::get(&context, at.file, at.line, at.column);
}

void ProgramBuilder::Draft::declare(const Mesh &mesh, mlir::Location location) {
  if (llvm::is_contained(meshes, mesh))
    return;
  llvm::SmallVector<mlir::StringAttr> names;
  Shape sizes;
  for (const MeshAxis &axis : mesh.axes()) {
    names.push_back(builder.getStringAttr(axis.name));
    sizes.push_back(axis.size);
  }
  Shape devices(mesh.devices().begin(), mesh.devices().end());
  if (llvm::equal(devices, llvm::seq(mesh.size())))
    devices.clear();
  auto op = MeshOp::create(builder, location, meshfuse::concat("mesh", meshes.size()),
                           MeshAttr::get(&context, names, sizes, devices));
  op->remove();
  // This renames the mesh if a function has its name.
  mlir::SymbolTable(*module).insert(op, main->getIterator());
  meshes.push_back(mesh);
}

mlir::Type ProgramBuilder::Draft::convert(ElementType element) {
  std::array<mlir::Type, 8> types = {
      builder.getF64Type(), builder.getF32Type(), builder.getF16Type(), builder.getBF16Type(),
      builder.getI64Type(), builder.getI32Type(), builder.getI8Type(),  builder.getI1Type()};
  return *llvm::find_if(types, [&](mlir::Type type) { return toElementType(type) == element; });
}

Expected<mlir::RankedTensorType> ProgramBuilder::Draft::convert(const Type &type,
                                                                mlir::Location location) {
  MF_TRY(
      type.sharding.value_or(Sharding::replicated(Mesh(), type.shape.size())).verify(type.shape));
  auto tensor = mlir::RankedTensorType::get(type.shape, convert(type.element));
  if (!type.sharding)
    return tensor;
  declare(type.sharding->mesh, location);
  return MeshTable(*module).getType(tensor, *type.sharding);
}

Expected<mlir::TypedAttr> ProgramBuilder::Draft::convert(double number, ElementType element) {
  mlir::Type type = convert(element);
  if (isFloat(element))
    return mlir::TypedAttr(builder.getFloatAttr(type, number));
  llvm::APSInt integer(type.getIntOrFloatBitWidth(), /*isUnsigned=*/element == ElementType::I1);
  bool isExact = false;
  if (llvm::APFloat(number).convertToInteger(integer, llvm::APFloat::rmTowardZero, &isExact) !=
      llvm::APFloat::opOK)
    return Error("an ", nameOf(element), " cannot hold ", number);
  return mlir::TypedAttr(builder.getIntegerAttr(type, integer));
}

ProgramBuilder::Value ProgramBuilder::Draft::wrap(mlir::Value value) {
  Value wrapped;
  wrapped.handle = value.getAsOpaquePointer();
  handles.insert(wrapped.handle);
  return wrapped;
}

mlir::Value ProgramBuilder::Draft::find(Value value) const {
  return handles.contains(value.handle) ? mlir::Value::getFromOpaquePointer(value.handle)
                                        : mlir::Value();
}

Expected<llvm::SmallVector<mlir::Value>> ProgramBuilder::Draft::unwrap(const Values &values) const {
  llvm::SmallVector<mlir::Value> found;
  for (Value value : values) {
    mlir::Value own = find(value);
    if (!own)
      return Error("value ", found.size(), " was not made by this builder");
    if (own.getParentBlock() != builder.getInsertionBlock())
      return Error("value ", found.size(), " belongs to another function");
    found.push_back(own);
  }
  return found;
}

ProgramBuilder::Values ProgramBuilder::Draft::create(const Op &op, const SourceLocation &at) {
  Values made(op.results.size());
  attempt(at, [&]() -> Status {
    mlir::OperationState state(locate(at), "mf." + op.name);
    if (!state.name.isRegistered())
      return Error("there is no op \"", op.name, '"');
    MF_ASSIGN(state.operands, unwrap(op.operands));
    for (const Type &result : op.results) {
      MF_ASSIGN(state.types.emplace_back(), convert(result, state.location));
    }
    for (auto [name, attribute] : op.attributes)
      if (attribute)
        state.addAttribute(name, attribute);
    mlir::Operation *created = builder.create(state);
    MF_TRY(captureDiagnostics(context, [&] { return mlir::verify(created); }));
    for (mlir::OpResult result : created->getResults())
      made[result.getResultNumber()] = wrap(result);
    return {};
  });
  return made;
}

Status ProgramBuilder::Draft::checkInMain() const {
  if (builder.getInsertionBlock()->getParentOp() != mlir::func::FuncOp(main))
    return Error("a function's body can only build ops; this belongs outside it");
  return {};
}

ProgramBuilder::Value ProgramBuilder::Draft::addArgument(const std::string &name, const Type &type,
                                                         Role role, const SourceLocation &at) {
  Value made;
  attempt(at, [&]() -> Status {
    MF_TRY(checkInMain());
    MF_ASSIGN(mlir::Type tensor, convert(type, locate(at)));
    mlir::NamedAttrList attributes;
    if (!name.empty())
      attributes.set(attr::kName, builder.getStringAttr(name));
    if (role == Role::Weight)
      attributes.set(attr::kWeight, builder.getUnitAttr());
    (void)main.insertArgument(main.getNumArguments(), tensor, attributes.getDictionary(&context),
                              locate(at));
    if (role == Role::State)
      states.insert(main.getArguments().back());
    made = wrap(main.getArguments().back());
    return {};
  });
  return made;
}

Status ProgramBuilder::Draft::addResult(Value value, const std::string &name) {
  MF_TRY(checkInMain());
  MF_ASSIGN(auto own, unwrap({value}));
  mlir::NamedAttrList attributes;
  if (!name.empty())
    attributes.set(attr::kName, builder.getStringAttr(name));
  results.push_back(own.front());
  resultAttributes.push_back(attributes.getDictionary(&context));
  return {};
}

Expected<mlir::OwningOpRef<mlir::ModuleOp>> ProgramBuilder::Draft::finish() {
  MF_TRY(status);
  MF_TRY(checkInMain());
  if (!states.empty())
    return Error("this state has no update").at(describeLocation(states.front().getLoc()));
  mlir::IRMapping mapping;
  mlir::OwningOpRef<mlir::ModuleOp> copy = llvm::cast<mlir::ModuleOp>((*module)->clone(mapping));
  auto function = copy->lookupSymbol<mlir::func::FuncOp>(kMainName);
  auto returned = llvm::map_to_vector(results, [&](mlir::Value v) { return mapping.lookup(v); });
  auto end = mlir::OpBuilder::atBlockEnd(&function.front());
  mlir::func::ReturnOp::create(end, results.empty() ? main.getLoc() : results.back().getLoc(),
                               returned);
  function.setType(
      end.getFunctionType(function.getArgumentTypes(), mlir::ValueRange(returned).getTypes()));
  function.setAllResultAttrs(resultAttributes);
  MF_TRY(verifyModule(*copy));
  return copy;
}

} // namespace meshfuse
