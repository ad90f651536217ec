// A whole tensor, or a part of one, in the host's memory.

#ifndef MESHFUSE_RUNTIME_HOSTTENSOR_H
#define MESHFUSE_RUNTIME_HOSTTENSOR_H

#include "meshfuse/Layout/Box.h"
#include "meshfuse/Layout/ElementType.h"
#include "meshfuse/Support/Error.h"

#include <cstddef>
#include <memory>

namespace meshfuse {

/// Strided elements, and whatever keeps them alive. Copies of a HostTensor share the elements.
class HostTensor {
public:
  /// A new dense tensor of zeros. Fails if `shape` is out of limits or memory is short.
  static Expected<HostTensor> allocate(ElementType type, Shape shape);

  /// Refers to `data`, which needs no alignment. `strides` count elements and may be zero or
  /// negative; none means row-major. With no `owner`, the caller keeps `data` alive.
  static HostTensor view(ElementType type, Shape shape, const void *data,
                         std::vector<int64_t> strides = {}, std::shared_ptr<const void> owner = {});

  ElementType type() const { return elementType; }
  const Shape &shape() const { return dims; }
  const std::vector<int64_t> &strides() const { return elementStrides; }
  int64_t size() const { return elementCount(dims); }
  int64_t bytes() const { return size() * byteWidth(elementType); }
  /// Whether the elements lie in row-major order without gaps.
  bool isDense() const;

  /// The address of the first element. Write only to memory that you allocated.
  const std::byte *data() const { return first; }
  std::byte *mutableData() { return first; }

  /// The part inside `box`, without a copy. `box` lies within the shape.
  HostTensor slice(const Box &box) const;
  /// This tensor if it is dense, or else a dense copy.
  Expected<HostTensor> dense() const;
  /// Overwrites the elements with those of `source`, which has the same type and shape.
  void copyFrom(const HostTensor &source);

private:
  HostTensor() = default;

  ElementType elementType = ElementType::F32;
  Shape dims;
  std::vector<int64_t> elementStrides;
  std::byte *first = nullptr;
  std::shared_ptr<const void> owner;
};

/// "10x6xf32", as in the IR.
std::string describeType(ElementType type, std::span<const int64_t> shape);

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_HOSTTENSOR_H
