// A program's meshes, arguments, results and functions. BuilderOps.cpp has its ops.

#include "Draft.h"
#include "meshfuse/Dialect/Program.h"

namespace meshfuse {

using Value = ProgramBuilder::Value;
using Values = ProgramBuilder::Values;

ProgramBuilder::ProgramBuilder() : draft(std::make_unique<Draft>()) {}
ProgramBuilder::ProgramBuilder(ProgramBuilder &&) noexcept = default;
ProgramBuilder &ProgramBuilder::operator=(ProgramBuilder &&) noexcept = default;
ProgramBuilder::~ProgramBuilder() = default;

Mesh ProgramBuilder::mesh(std::vector<MeshAxis> axes, std::vector<DeviceId> devices,
                          const SourceLocation &at) {
  Mesh made;
  draft->attempt(at, [&]() -> Status {
    MF_ASSIGN(made, Mesh::create(std::move(axes), std::move(devices)));
    draft->declare(made, draft->locate(at));
    return {};
  });
  return made;
}

Sharding ProgramBuilder::shard(const Mesh &mesh, const std::vector<std::vector<std::string>> &dims,
                               const SourceLocation &at) {
  Sharding sharding = Sharding::replicated(mesh, dims.size());
  draft->attempt(at, [&]() -> Status {
    for (auto [split, names] : llvm::zip_equal(sharding.dims, dims))
      for (const std::string &name : names) {
        std::optional<int> axis = mesh.findAxis(name);
        if (!axis)
          return Error("the mesh has no axis \"", name, '"');
        split.axes.push_back(*axis);
      }
    return {};
  });
  return sharding;
}

Value ProgramBuilder::input(const std::string &name, const Type &type, const SourceLocation &at) {
  return draft->addArgument(name, type, Role::Input, at);
}

Value ProgramBuilder::weight(const std::string &name, const Type &type, const SourceLocation &at) {
  return draft->addArgument(name, type, Role::Weight, at);
}

Value ProgramBuilder::state(const std::string &name, const Type &type, const SourceLocation &at) {
  return draft->addArgument(name, type, Role::State, at);
}

void ProgramBuilder::output(Value value, const std::string &name, const SourceLocation &at) {
  draft->attempt(at, [&] { return draft->addResult(value, name); });
}

void ProgramBuilder::update(Value state, Value value, const SourceLocation &at) {
  draft->attempt(at, [&]() -> Status {
    MF_TRY(draft->checkInMain());
    MF_ASSIGN(auto own, draft->unwrap({state, value}));
    if (!draft->states.remove(own[0]))
      return Error("only state can be updated, and only once");
    if (!isSameTensor(own[0].getType(), own[1].getType()))
      return Error("the update's type or shape differs from the state's");
    draft->main.setArgAttr(llvm::cast<mlir::BlockArgument>(own[0]).getArgNumber(), attr::kAlias,
                           draft->builder.getI64IntegerAttr(std::ssize(draft->results)));
    mlir::Value placed =
        ReshardOp::create(draft->builder, draft->locate(at), own[0].getType(), own[1]);
    return draft->addResult(draft->wrap(placed), "");
  });
}

void ProgramBuilder::function(const std::string &name, const std::vector<Type> &arguments,
                              const std::function<Values(const Values &)> &body,
                              const SourceLocation &at) {
  draft->attempt(at, [&]() -> Status {
    MF_TRY(draft->checkInMain());
    mlir::Location location = draft->locate(at);
    llvm::SmallVector<mlir::Type> types;
    for (const Type &argument : arguments) {
      MF_ASSIGN(types.emplace_back(), draft->convert(argument, location));
    }
    if (name.empty() || !body || draft->module->lookupSymbol(name))
      return Error("a function needs a body and a new name, but has the name \"", name, '"');
    mlir::OpBuilder &builder = draft->builder;
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(draft->main);
    auto defined =
        mlir::func::FuncOp::create(builder, location, name, builder.getFunctionType(types, {}));
    defined.setPrivate();
    builder.setInsertionPointToStart(defined.addEntryBlock());
    Values parameters;
    for (mlir::Value argument : defined.getArguments())
      parameters.push_back(draft->wrap(argument));
    MF_ASSIGN(auto results, draft->unwrap(body(parameters)));
    mlir::func::ReturnOp::create(builder, location, results);
    defined.setType(builder.getFunctionType(types, mlir::ValueRange(results).getTypes()));
    return {};
  });
}

ProgramBuilder::Type ProgramBuilder::typeOf(Value value) const {
  mlir::Value own = draft->find(value);
  return own ? Type{elementTypeOf(own), shapeOf(own).vec()} : Type{};
}

Values ProgramBuilder::call(const std::string &function, const Values &arguments,
                            const SourceLocation &at) {
  Op op{"call", arguments};
  draft->attempt(at, [&]() -> Status {
    auto callee = draft->module->lookupSymbol<mlir::func::FuncOp>(function);
    if (!callee || !callee.front().mightHaveTerminator())
      return Error("no function \"", function, "\" has been defined");
    MF_ASSIGN(auto given, draft->unwrap(arguments));
    if (!std::ranges::equal(given, callee.getArgumentTypes(), isSameTensor, &mlir::Value::getType))
      return Error("the arguments differ in number, type or shape from those of \"", function, '"');
    for (mlir::Value result : callee.front().getTerminator()->getOperands())
      op.results.push_back({elementTypeOf(result), shapeOf(result).vec()});
    op.attributes = {{"callee", mlir::SymbolRefAttr::get(callee)}};
    return {};
  });
  return draft->create(op, at);
}

Status ProgramBuilder::status() const { return draft->status; }

Expected<std::string> ProgramBuilder::text() const {
  MF_ASSIGN(auto module, draft->finish());
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  // Whatever a host's command line says, nothing may be left out.
  module->print(stream,
                mlir::OpPrintingFlags().enableDebugInfo().elideLargeElementsAttrs(INT64_MAX));
  return printed;
}

Expected<Executable> ProgramBuilder::compile(const CompileOptions &options) const {
  MF_ASSIGN(auto module, draft->finish());
  return meshfuse::compile(*module, options);
}

} // namespace meshfuse
