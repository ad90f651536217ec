// The size of a layout's shards in each device class.

#ifndef MESHFUSE_LIB_EXECUTABLE_CLASSTABLE_H
#define MESHFUSE_LIB_EXECUTABLE_CLASSTABLE_H

#include "meshfuse/Executable/Executable.h"

#include <map>
#include <unordered_map>

namespace meshfuse {

using ByClass = std::vector<int64_t>;

/// Visits devices only once for each mesh and set of uneven dimensions, however many tensors and
/// steps share them. The meshes that it is asked about must outlive it.
class ClassTable {
public:
  /// Fails unless the classes are ascending, disjoint and not empty.
  static Expected<ClassTable> create(std::span<const std::vector<DeviceId>> classes);

  size_t size() const { return classes.size(); }
  /// Fails if `layout` is invalid, if one of its devices has no class, or if two devices of a class
  /// hold shards of different sizes.
  Expected<ByClass> shardBytes(const TensorLayout &layout);

private:
  using UnevenDims = std::vector<std::pair<int64_t, Split>>;

  Expected<ByClass> countElements(const Mesh &mesh, const UnevenDims &dims) const;

  std::span<const std::vector<DeviceId>> classes;
  std::unordered_map<DeviceId, size_t> classOfDevice;
  /// A mesh is known by the address of its devices, which its copies share.
  std::map<const void *, std::map<UnevenDims, ByClass>> elements;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_EXECUTABLE_CLASSTABLE_H
