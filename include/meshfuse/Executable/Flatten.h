// A program as one device sees it: calls expanded, and everything symbolic resolved.

#ifndef MESHFUSE_EXECUTABLE_FLATTEN_H
#define MESHFUSE_EXECUTABLE_FLATTEN_H

#include "meshfuse/Executable/Executable.h"

namespace meshfuse {

/// With its calls expanded, a program has at most this many steps, the calls included.
constexpr int64_t kMaxFlatSteps = int64_t{1} << 22;

/// Bytes of one device's memory.
struct MemoryRange {
  static constexpr int32_t kArena = -1;

  /// An index into `Executable::tensors`, for the device's shard of it; or the scratch arena.
  int32_t tensor = kArena;
  int64_t offset = 0;
  int64_t bytes = 0;

  bool inArena() const { return tensor == kArena; }
  /// An empty range overlaps nothing.
  bool overlaps(const MemoryRange &other) const {
    return tensor == other.tensor && bytes > 0 && other.bytes > 0 &&
           offset < other.offset + other.bytes && other.offset < offset + bytes;
  }

  bool operator==(const MemoryRange &) const = default;
};

struct FlatCompute {
  /// An index into `Executable::kernels`.
  uint32_t kernel = 0;
  /// The inputs, then the outputs.
  std::vector<MemoryRange> buffers;
  size_t inputCount = 0;
  std::vector<int64_t> origins;
};

struct FlatCustom {
  const CustomStep *custom = nullptr;
  /// The inputs, then the outputs, like `custom->layouts`.
  std::vector<MemoryRange> buffers;
};

struct FlatStart {
  struct Item {
    /// Its place in `StartStep::items`, which is the same on every device.
    uint32_t index = 0;
    /// An index into `Executable::exchanges`.
    uint32_t exchange = 0;
    MemoryRange source;
    MemoryRange target;
  };

  /// The items in one of whose two meshes the device is; at least one.
  std::vector<Item> items;
  /// The index of its wait in `FlatProgram::steps`.
  size_t wait = 0;
};

struct FlatWait {
  /// The index of its start in `FlatProgram::steps`.
  size_t start = 0;
};

struct FlatStep {
  /// The step that this came from, for its name and location.
  const Step *step = nullptr;
  /// Its place in the expanded order of all devices' steps. Devices that take part in the same
  /// communication see the same position.
  int64_t position = 0;
  std::variant<FlatCompute, FlatCustom, FlatStart, FlatWait> action;
};

struct FlatProgram {
  /// By ascending position.
  std::vector<FlatStep> steps;
  int64_t arenaBytes = 0;
};

/// The index of the class that holds `device`, if any does.
std::optional<size_t> classOf(const Executable &executable, DeviceId device);

/// The steps of `program` that `device` takes part in: kernels that its class has, custom calls on
/// its meshes, and communications whose source or target mesh holds it.
///
/// Requires an executable that the verifier accepts, and points into it. Fails if the device is in
/// no class, if the program has parameters, or if it expands to more than kMaxFlatSteps.
Expected<FlatProgram> flatten(const Executable &executable, uint32_t program, DeviceId device);

/// The steps that any device of a class may take part in. It lists every custom call and every
/// item of every communication, and no origins.
Expected<FlatProgram> flattenClass(const Executable &executable, uint32_t program,
                                   size_t deviceClass);

} // namespace meshfuse

#endif // MESHFUSE_EXECUTABLE_FLATTEN_H
