// Devices start as one class. Each mesh and each uneven split that the program uses then parts the
// devices that it treats differently, so the work is per distinct split, not per value.

#include "PassSupport.h"

#include <map>
#include <set>

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_CLASSIFYDEVICES
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

class Partition {
public:
  void add(const TensorLayout &layout) {
    const Mesh &mesh = layout.sharding.mesh;
    if (seen.emplace(&mesh.devices(), 0, Split()).second)
      refine(mesh, [](int64_t) { return 0; });
    for (auto [size, split] : llvm::zip_equal(layout.shape, layout.sharding.dims))
      if (!split.isEven(size, mesh) && seen.emplace(&mesh.devices(), size, split).second)
        refine(mesh, [&](int64_t position) { return split.interval(size, mesh, position).size(); });
  }

  /// In the order of their first devices.
  ArrayAttr getClasses(Builder builder) const {
    llvm::MapVector<unsigned, SmallVector<DeviceId>> classes;
    for (DeviceId device = 0; device < std::ssize(classOf); ++device)
      if (classOf[device] != kUnused)
        classes[classOf[device]].push_back(device);
    return builder.getArrayAttr(llvm::map_to_vector(classes, [&](const auto &entry) -> Attribute {
      return builder.getDenseI32ArrayAttr(entry.second);
    }));
  }

private:
  static constexpr unsigned kUnused = 0;

  /// Moves the devices of `mesh` to new classes, one for each old class and `key` of a position.
  void refine(const Mesh &mesh, function_ref<int64_t(int64_t)> key) {
    DenseMap<std::pair<unsigned, int64_t>, unsigned> parts;
    for (auto [position, device] : llvm::enumerate(mesh.devices())) {
      if (device >= std::ssize(classOf))
        classOf.resize(device + 1, kUnused);
      unsigned &part = parts[{classOf[device], key(static_cast<int64_t>(position))}];
      if (part == kUnused)
        part = ++classCount;
      classOf[device] = part;
    }
  }

  std::vector<unsigned> classOf;
  unsigned classCount = 0;
  /// A mesh is known by its list of devices, which its copies share.
  std::set<std::tuple<const void *, int64_t, Split>> seen;
};

struct ClassifyDevices : impl::ClassifyDevicesBase<ClassifyDevices> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyStage(module, Stage::Sharded)))
      return signalPassFailure();
    llvm::SetVector<Type> types;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      types.insert_range(function.getArgumentTypes());
    module.walk([&](Operation *op) { types.insert_range(op->getResultTypes()); });

    MeshTable meshes(module);
    Partition partition;
    for (Type type : types)
      partition.add(meshes.getLayout(type));
    // A program without tensors still runs somewhere.
    if (types.empty())
      partition.add({.sharding = {meshes.getMeshes().front().second}});
    module->setAttr(attr::kClasses, partition.getClasses(Builder(&getContext())));
  }
};

} // namespace
} // namespace meshfuse
