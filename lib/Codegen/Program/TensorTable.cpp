#include "TensorTable.h"

#include "meshfuse/Dialect/Program.h"

namespace meshfuse::codegen {
namespace {

using mlir::func::FuncOp;

/// Gives each result the index of the argument that it aliases, or else `addResult(its number)`.
void placeResults(Signature &signature, FuncOp function,
                  llvm::function_ref<uint32_t(unsigned)> addResult) {
  std::vector<std::optional<uint32_t>> aliased(function.getNumResults());
  for (unsigned argument = 0; argument < function.getNumArguments(); ++argument)
    if (std::optional<unsigned> result = getAliasedResult(function, argument))
      aliased[*result] = signature.arguments[argument];
  for (auto [result, index] : llvm::enumerate(aliased))
    signature.results.push_back(index ? *index : addResult(result));
}

mlir::Location getReturnLocation(FuncOp function) {
  return function.front().getTerminator()->getLoc();
}

/// In row-major order, with a byte for each i1.
std::vector<std::byte> getElementBytes(mlir::DenseElementsAttr value) {
  std::vector<std::byte> bytes;
  if (value.getElementType().isInteger(1)) {
    for (bool element : value.getValues<bool>())
      bytes.push_back(static_cast<std::byte>(element));
    return bytes;
  }
  std::span raw = std::as_bytes(std::span(value.getRawData()));
  for (int64_t copies = value.isSplat() ? value.getNumElements() : 1; copies > 0; --copies)
    bytes.insert(bytes.end(), raw.begin(), raw.end());
  return bytes;
}

} // namespace

Signature getCalleeSignature(FuncOp function) {
  Signature signature;
  while (signature.parameterCount < function.getNumArguments())
    signature.arguments.push_back(signature.parameterCount++);
  placeResults(signature, function, [&](unsigned) { return signature.parameterCount++; });
  return signature;
}

uint32_t TensorTable::add(Role role, mlir::Type type, mlir::Location location,
                          mlir::StringAttr name) {
  executable.tensors.push_back(
      {name ? name.str() : "", role, meshes.getLayout(type), describeLocation(location)});
  return static_cast<uint32_t>(executable.tensors.size() - 1);
}

uint32_t TensorTable::getPrepared(int64_t index, mlir::Type type, mlir::Location location) {
  auto [entry, isNew] = prepared.try_emplace(index);
  if (isNew)
    entry->second = add(Role::Prepared, type, location);
  return entry->second;
}

Signature TensorTable::addMain(FuncOp main) {
  Signature signature{Buffer::Space::Tensor};
  for (mlir::BlockArgument argument : main.getArguments()) {
    unsigned number = argument.getArgNumber();
    if (auto source = main.getArgAttrOfType<mlir::IntegerAttr>(number, attr::kPrepared)) {
      signature.arguments.push_back(
          getPrepared(source.getInt(), argument.getType(), argument.getLoc()));
      continue;
    }
    Role role = main.getArgAttr(number, attr::kWeight) ? Role::Weight : Role::Input;
    signature.arguments.push_back(
        add(getAliasedResult(main, number) ? Role::State : role, argument.getType(),
            argument.getLoc(), main.getArgAttrOfType<mlir::StringAttr>(number, attr::kName)));
    executable.arguments.push_back(signature.arguments.back());
  }
  placeResults(signature, main, [&](unsigned result) {
    return add(Role::Output, main.getResultTypes()[result], getReturnLocation(main),
               main.getResultAttrOfType<mlir::StringAttr>(result, attr::kName));
  });
  executable.results = signature.results;
  return signature;
}

Signature TensorTable::addBind(FuncOp bind, const Signature &main) {
  Signature signature{Buffer::Space::Tensor};
  for (int64_t argument : bind->getAttrOfType<mlir::DenseI64ArrayAttr>(attr::kBind).asArrayRef())
    signature.arguments.push_back(main.arguments[argument]);
  placeResults(signature, bind, [&](unsigned result) {
    return getPrepared(result, bind.getResultTypes()[result], getReturnLocation(bind));
  });
  return signature;
}

uint32_t TensorTable::addConstant(ConstantOp constant) {
  auto [entry, isNew] = constants.try_emplace({constant.getValue(), constant.getType()});
  if (isNew) {
    entry->second = add(Role::Constant, constant.getType(), constant.getLoc());
    executable.tensors.back().data = getElementBytes(constant.getValue());
  }
  return entry->second;
}

} // namespace meshfuse::codegen
