// Recycles the memory of results.

#ifndef MESHFUSE_LIB_RUNTIME_ARRAYPOOL_H
#define MESHFUSE_LIB_RUNTIME_ARRAYPOOL_H

#include "meshfuse/Runtime/Array.h"

namespace meshfuse {

/// Arrays of one layout. One that its last holder drops comes back here, on any thread, unless the
/// pool is full or gone.
class ArrayPool {
public:
  ArrayPool(Platform platform, TensorLayout layout);

  /// An array that nobody else holds, with undefined contents.
  Expected<Array> take();

private:
  struct Shelf;

  Platform platform;
  TensorLayout layout;
  std::shared_ptr<Shelf> shelf;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_RUNTIME_ARRAYPOOL_H
