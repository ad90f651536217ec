// Launches the runtime's own kernels, which copy and combine boxes within one GPU.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_MOVER_H
#define MESHFUSE_LIB_RUNTIME_CUDA_MOVER_H

#include "CUDA/Memory.h"
#include "CUDA/MoveArguments.h"
#include "Messages.h"

namespace meshfuse::runtime::cuda {

/// Where one device's spaces begin, for one exchange.
struct Spaces {
  Address source;
  Address target;
  Address staging;

  Address operator[](const Place &place) const;
};

struct MoveLaunch {
  /// Enqueues it on the communication stream.
  Status issue(const Gpu &gpu, const RunMemory &memory) const;

  CUfunction function = nullptr;
  /// Its addresses are filled in from those below.
  MoveArguments arguments{};
  Address to;
  Address own;
  Address staged;
};

using MoveLaunches = std::vector<MoveLaunch>;

/// Loads the kernels when the first move is planned.
class Mover {
public:
  explicit Mover(const Gpu &gpu) : gpu(gpu) {}

  /// Adds the launches that do `move` to `launches`: one, unless the box has many strides.
  Status plan(const Move &move, ElementType type, Reduction reduction, const Spaces &spaces,
              MoveLaunches &launches);
  /// The same for a copy of dense bytes.
  Status planCopy(Address from, Address to, int64_t bytes, MoveLaunches &launches);

private:
  Expected<CUfunction> find(const std::string &symbol);

  const Gpu &gpu;
  Owned<CUmodule> module;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_MOVER_H
