// Loads a model, and groups its weights into layers.

#include "Plans/Arguments.h"
#include "Plans/OpSizes.h"

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Dialect/Program.h"
#include "meshfuse/Dialect/Source.h"
#include "meshfuse/Dialect/Training.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace meshfuse::planner {
namespace {

/// The operations of products, in ops and in all that they call.
class FlopCounter {
public:
  explicit FlopCounter(ModuleOp module) {
    for (func::FuncOp function : getFunctionsBottomUp(module)) {
      double flops = 0;
      for (Operation &op : function.getOps())
        flops += count(&op);
      functions[function.getName()] = flops;
    }
  }

  double count(Operation *op) const {
    if (isa<CallOp, func::CallOp>(op))
      return functions.lookup(op->getAttrOfType<FlatSymbolRefAttr>("callee").getValue());
    return countProductFlops(op);
  }

private:
  llvm::StringMap<double> functions;
};

StringRef getLayerName(StringRef tensor) {
  for (StringRef part : llvm::split(tensor, '.'))
    if (!part.empty() && llvm::all_of(part, llvm::isDigit))
      return tensor.take_front(part.end() - tensor.begin());
  return tensor.rsplit('.').first;
}

/// Tensors with one layer name, and the positions of the first and last of their first reads.
struct Group {
  std::vector<ModelTensor *> tensors;
  size_t first = 0;
  size_t last = 0;
  bool hasWeight = false;
};

/// In the order of their first reads. What nothing reads comes last.
llvm::MapVector<StringRef, Group> groupTensors(std::vector<ModelTensor> &tensors,
                                               const std::vector<FirstRead> &reads) {
  llvm::MapVector<StringRef, Group> groups;
  std::vector<bool> isRead(tensors.size());
  auto add = [&](ModelTensor &tensor, size_t position) -> Group & {
    Group &group =
        groups.try_emplace(getLayerName(tensor.name), Group{{}, position, position}).first->second;
    group.tensors.push_back(&tensor);
    group.hasWeight |= tensor.kind == ModelTensor::Kind::Weight;
    return group;
  };
  for (auto [position, read] : llvm::enumerate(reads)) {
    for (unsigned index : read.tensors) {
      add(tensors[index], position).last = position;
      isRead[index] = true;
    }
  }
  for (auto [index, tensor] : llvm::enumerate(tensors))
    if (!isRead[index] && tensor.kind != ModelTensor::Kind::Input)
      add(tensor, reads.size());
  return groups;
}

std::vector<ModelLayer> findLayers(ModuleOp module, func::FuncOp main,
                                   std::vector<ModelTensor> &tensors) {
  std::vector<FirstRead> reads = findFirstReads(main, tensors);
  std::vector<ModelLayer> layers;
  std::vector<size_t> starts;
  size_t last = 0;
  for (const auto &[name, group] : groupTensors(tensors, reads)) {
    bool joins = !layers.empty() && (group.first == starts.back() || group.first == reads.size() ||
                                     (!group.hasWeight && group.first <= last));
    if (!joins) {
      layers.push_back({name.str()});
      starts.push_back(group.first);
      last = group.last;
    }
    for (ModelTensor *tensor : group.tensors)
      tensor->layer = layers.size() - 1;
  }

  FlopCounter counter(module);
  for (size_t position = 0, layer = 0; position < reads.size() && !layers.empty(); ++position) {
    if (layer + 1 < layers.size() && starts[layer + 1] == position)
      ++layer;
    layers[layer].flops += counter.count(reads[position].op);
  }
  return layers;
}

} // namespace

Expected<Model> Model::load(const std::string &path) {
  MF_ASSIGN(ProgramSource source, readProgramSource(path));
  return Model{std::move(source.bytes), std::move(source.name)};
}

Expected<ModelOutline> outline(const Model &model) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  MF_ASSIGN(auto module, parseProgram(model.source, model.name, context));
  auto main = module->lookupSymbol<func::FuncOp>(kMainName);
  MeshTable meshes(*module);

  ModelOutline result{.tensors = listTensors(main, meshes), .stages = listStageMeshes(*module)};
  result.layers = findLayers(*module, main, result.tensors);
  llvm::append_range(result.meshes, llvm::make_second_range(meshes.getMeshes()));
  for (unsigned index : llvm::seq(main.getNumArguments()))
    result.trains |= static_cast<bool>(main.getArgAttr(index, attr::kTrainable));
  return result;
}

} // namespace meshfuse::planner
