#include "meshfuse/Dialect/Types.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace meshfuse {

std::optional<ElementType> toElementType(Type type) {
  if (type.isF64())
    return ElementType::F64;
  if (type.isF32())
    return ElementType::F32;
  if (type.isF16())
    return ElementType::F16;
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isSignlessInteger(64))
    return ElementType::I64;
  if (type.isSignlessInteger(32))
    return ElementType::I32;
  if (type.isSignlessInteger(8))
    return ElementType::I8;
  if (type.isSignlessInteger(1))
    return ElementType::I1;
  return std::nullopt;
}

ElementType elementTypeOf(Value value) {
  return toElementType(tensorType(value).getElementType()).value_or(ElementType::F32);
}

ShardingAttr getShardingAttr(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? dyn_cast_if_present<ShardingAttr>(tensor.getEncoding()) : ShardingAttr();
}

RankedTensorType withSharding(Type type, ShardingAttr sharding) {
  return cast<RankedTensorType>(type).cloneWithEncoding(sharding);
}

bool isSameTensor(Type a, Type b) {
  auto first = dyn_cast<RankedTensorType>(a);
  auto second = dyn_cast<RankedTensorType>(b);
  return first && second && first.getShape() == second.getShape() &&
         first.getElementType() == second.getElementType();
}

Type getAccumulationType(Type element) {
  return element.isF16() || element.isBF16() ? Float32Type::get(element.getContext()) : element;
}

TypedAttr getIdentity(Reduction reduction, Type element) {
  if (auto type = dyn_cast<FloatType>(element)) {
    if (reduction == Reduction::Sum || reduction == Reduction::Prod)
      return FloatAttr::get(type, reduction == Reduction::Sum ? 0.0 : 1.0);
    return FloatAttr::get(type, APFloat::getInf(type.getFloatSemantics(),
                                                /*Negative=*/reduction == Reduction::Max));
  }
  unsigned width = element.getIntOrFloatBitWidth();
  bool isZero = reduction == Reduction::Sum || reduction == Reduction::Max;
  if (width == 1 || reduction == Reduction::Sum || reduction == Reduction::Prod)
    return IntegerAttr::get(element, APInt(width, isZero ? 0 : 1));
  return IntegerAttr::get(element, reduction == Reduction::Max ? APInt::getSignedMinValue(width)
                                                               : APInt::getSignedMaxValue(width));
}

MeshTable::MeshTable(ModuleOp module) {
  for (MeshOp op : module.getOps<MeshOp>()) {
    Mesh mesh = op.getMesh().getValue();
    auto same = llvm::find_if(meshes, [&](const auto &entry) { return entry.second == mesh; });
    meshes.emplace_back(op.getSymNameAttr(), same == meshes.end() ? mesh : same->second);
  }
}

Expected<Sharding> MeshTable::resolve(ShardingAttr attr) const {
  StringAttr name = attr.getMesh().getAttr();
  auto entry = llvm::find_if(meshes, [&](const auto &known) { return known.first == name; });
  if (entry == meshes.end())
    return Error("there is no mf.mesh named @", name.str());
  const Mesh &mesh = entry->second;

  auto findAxes = [&](ArrayRef<StringAttr> names) -> Expected<std::vector<int>> {
    std::vector<int> axes;
    for (StringAttr axisName : names) {
      if (std::optional<int> axis = mesh.findAxis(axisName.getValue())) {
        axes.push_back(*axis);
        continue;
      }
      std::string known;
      for (const MeshAxis &axis : mesh.axes())
        known += concat(known.empty() ? "\"" : ", \"", axis.name, "\"");
      return Error("mesh @", name.str(), " has no axis \"", axisName.str(), "\"; it has [", known,
                   "]");
    }
    return axes;
  };
  Sharding sharding{mesh};
  for (SplitAttr split : attr.getDims()) {
    MF_ASSIGN(std::vector<int> axes, findAxes(split.getAxes()));
    sharding.dims.push_back({std::move(axes), split.getUnit()});
  }
  MF_ASSIGN(sharding.partialAxes, findAxes(attr.getPartialAxes()));
  sharding.partialKind = toReduction(attr.getPartialKind());
  return sharding;
}

const Sharding &MeshTable::getSharding(ShardingAttr attr) {
  std::unique_ptr<Sharding> &sharding = shardings[attr];
  if (!sharding)
    sharding = std::make_unique<Sharding>(*resolve(attr));
  return *sharding;
}

const TensorLayout &MeshTable::getLayout(Type type) {
  std::unique_ptr<TensorLayout> &layout = layouts[type];
  if (!layout) {
    auto tensor = cast<RankedTensorType>(type);
    layout = std::make_unique<TensorLayout>(
        TensorLayout{toElementType(tensor.getElementType()).value_or(ElementType::F32),
                     tensor.getShape().vec(), getSharding(getShardingAttr(type))});
  }
  return *layout;
}

Exchange MeshTable::getExchange(CommunicationOpInterface op, unsigned index) {
  return {getLayout(op->getOperand(index)), getLayout(op->getResult(index)),
          op.getExchangeOffset().vec()};
}

ShardingAttr MeshTable::getAttr(const Sharding &sharding) const {
  StringAttr name = llvm::find_if(meshes, [&](const auto &known) {
                      return known.second == sharding.mesh;
                    })->first;
  MLIRContext *context = name.getContext();
  auto getNames = [&](const std::vector<int> &axes) {
    return llvm::map_to_vector(
        axes, [&](int axis) { return StringAttr::get(context, sharding.mesh.axes()[axis].name); });
  };
  SmallVector<SplitAttr> dims;
  for (const Split &split : sharding.dims)
    dims.push_back(
        SplitAttr::get(context, getNames(split.axes), split.axes.empty() ? 1 : split.unit));
  return ShardingAttr::get(context, FlatSymbolRefAttr::get(name), dims,
                           getNames(sharding.partialAxes),
                           sharding.isPartial() ? toCombiner(sharding.partialKind) : Combiner::Sum);
}

} // namespace meshfuse
