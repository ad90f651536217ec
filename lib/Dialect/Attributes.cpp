// The syntax and the checks of meshes, shardings and buffers.

#include "meshfuse/Dialect/Ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "meshfuse/Dialect/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "meshfuse/Dialect/Attributes.cpp.inc"

namespace meshfuse {
namespace {

using Delimiter = AsmParser::Delimiter;

ParseResult parseAxisName(AsmParser &parser, SmallVectorImpl<StringAttr> &names) {
  std::string name;
  if (parser.parseString(&name))
    return failure();
  names.push_back(StringAttr::get(parser.getContext(), name));
  return success();
}

ParseResult parseAxes(AsmParser &parser, SmallVectorImpl<StringAttr> &names) {
  return parser.parseCommaSeparatedList(Delimiter::Braces,
                                        [&] { return parseAxisName(parser, names); });
}

void printAxes(AsmPrinter &printer, ArrayRef<StringAttr> names) {
  printer << "{";
  llvm::interleaveComma(names, printer, [&](StringAttr name) { printer.printString(name); });
  printer << "}";
}

ParseResult parseIntegers(AsmParser &parser, SmallVectorImpl<int64_t> &values) {
  return parser.parseCommaSeparatedList(Delimiter::Square,
                                        [&] { return parser.parseInteger(values.emplace_back()); });
}

void printIntegers(AsmPrinter &printer, ArrayRef<int64_t> values) {
  printer << "[";
  llvm::interleaveComma(values, printer);
  printer << "]";
}

template <typename Enum>
ParseResult parseEnum(AsmParser &parser, Enum &value, StringRef choices) {
  SMLoc place = parser.getCurrentLocation();
  StringRef keyword;
  if (parser.parseKeyword(&keyword))
    return failure();
  std::optional<Enum> known = symbolizeEnum<Enum>(keyword);
  if (!known)
    return parser.emitError(place) << "expected " << choices << ", but found '" << keyword << "'";
  value = *known;
  return success();
}

Expected<Mesh> createMesh(ArrayRef<StringAttr> names, ArrayRef<int64_t> sizes,
                          ArrayRef<int64_t> devices) {
  std::vector<MeshAxis> axes;
  for (auto [name, size] : llvm::zip_equal(names, sizes))
    axes.push_back({name.str(), size});
  for (int64_t device : devices)
    if (device != static_cast<DeviceId>(device))
      return Error("device ", device, " is outside 0 to ", kMaxDevices - 1);
  return Mesh::create(std::move(axes), {devices.begin(), devices.end()});
}

} // namespace

void MFDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "meshfuse/Dialect/Attributes.cpp.inc"
      >();
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SMLoc place = parser.getCurrentLocation();
  SmallVector<StringAttr> names;
  SmallVector<int64_t> sizes;
  SmallVector<int64_t> devices;
  auto parseAxis = [&] {
    return failure(parseAxisName(parser, names) || parser.parseEqual() ||
                   parser.parseInteger(sizes.emplace_back()));
  };
  if (parser.parseLess() || parser.parseCommaSeparatedList(Delimiter::Square, parseAxis))
    return {};
  if (succeeded(parser.parseOptionalComma())) {
    if (parser.parseKeyword("devices") || parser.parseEqual() || parseIntegers(parser, devices))
      return {};
    if (devices.empty()) {
      parser.emitError(place, "the list of devices is empty");
      return {};
    }
  }
  if (parser.parseGreater())
    return {};
  return parser.getChecked<MeshAttr>(place, parser.getContext(), ArrayRef(names), ArrayRef(sizes),
                                     ArrayRef(devices));
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(llvm::seq(getNames().size()), printer, [&](size_t axis) {
    printer.printString(getNames()[axis]);
    printer << "=" << getSizes()[axis];
  });
  printer << "]";
  if (!getDevices().empty()) {
    printer << ", devices=";
    printIntegers(printer, getDevices());
  }
  printer << ">";
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<StringAttr> names, ArrayRef<int64_t> sizes,
                               ArrayRef<int64_t> devices) {
  Expected<Mesh> mesh = createMesh(names, sizes, devices);
  return mesh.ok() ? success() : emitError() << mesh.error().message();
}

Mesh MeshAttr::getValue() const { return *createMesh(getNames(), getSizes(), getDevices()); }

Attribute SplitAttr::parse(AsmParser &parser, Type) {
  SmallVector<StringAttr> axes;
  int64_t unit = 1;
  if (parseAxes(parser, axes) ||
      (succeeded(parser.parseOptionalKeyword("unit")) && parser.parseInteger(unit)))
    return {};
  return get(parser.getContext(), axes, unit);
}

void SplitAttr::print(AsmPrinter &printer) const {
  printAxes(printer, getAxes());
  if (getUnit() != 1)
    printer << " unit " << getUnit();
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  StringAttr mesh;
  SmallVector<SplitAttr> dims;
  SmallVector<StringAttr> partialAxes;
  Combiner kind = Combiner::Sum;
  auto parseDim = [&] {
    dims.push_back(cast_if_present<SplitAttr>(SplitAttr::parse(parser, {})));
    return success(dims.back() != nullptr);
  };
  if (parser.parseLess() || parser.parseSymbolName(mesh) || parser.parseComma() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseDim))
    return {};
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("partial") || parser.parseEqual() ||
       parseEnum(parser, kind, "sum, prod, max or min") || parseAxes(parser, partialAxes)))
    return {};
  if (parser.parseGreater())
    return {};
  return get(parser.getContext(), FlatSymbolRefAttr::get(mesh), dims, partialAxes,
             partialAxes.empty() ? Combiner::Sum : kind);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << "<" << getMesh() << ", [";
  llvm::interleaveComma(getDims(), printer, [&](SplitAttr split) { split.print(printer); });
  printer << "]";
  if (!getPartialAxes().empty()) {
    printer << ", partial = " << stringifyEnum(getPartialKind());
    printAxes(printer, getPartialAxes());
  }
  printer << ">";
}

LogicalResult ShardingAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                           function_ref<InFlightDiagnostic()> emitError) const {
  if (getDims().size() == shape.size())
    return success();
  return emitError() << "the sharding has " << getDims().size()
                     << " dimensions, but the tensor has " << shape.size();
}

Attribute BufferAttr::parse(AsmParser &parser, Type) {
  BufferSpace space = BufferSpace::Scratch;
  unsigned index = 0;
  SmallVector<int64_t> offsets;
  if (parser.parseLess() || parseEnum(parser, space, "argument, result or scratch") ||
      (space == BufferSpace::Scratch ? parseIntegers(parser, offsets)
                                     : parser.parseInteger(index)) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), space, index, offsets);
}

void BufferAttr::print(AsmPrinter &printer) const {
  printer << "<" << stringifyEnum(getSpace()) << " ";
  if (getSpace() == BufferSpace::Scratch)
    printIntegers(printer, getOffsets());
  else
    printer << getIndex();
  printer << ">";
}

} // namespace meshfuse
