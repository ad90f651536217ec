// A PTX module, decoded once into instructions that each act on all the lanes of a warp.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_PROGRAM_H
#define MESHFUSE_TEST_EMULATOR_PTX_PROGRAM_H

#include "meshfuse/Support/Error.h"

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace meshfuse::emulator::ptx {

constexpr unsigned warpSize = 32;
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask{0};

enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

/// Generic addresses hold their space in the top four bits. Device allocations lie above these.
constexpr unsigned windowShift = 60;
constexpr uint64_t sharedWindow = uint64_t{1} << windowShift;
constexpr uint64_t localWindow = uint64_t{2} << windowShift;
constexpr uint64_t moduleWindow = uint64_t{3} << windowShift;

/// Where the 32 values of a register or a constant lie. Each takes 4 bytes, or 8 if it is wide.
struct Slot {
  uint32_t offset : 30 = 0;
  uint32_t constant : 1 = 0;
  uint32_t wide : 1 = 0;
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp &, const Instruction &, LaneMask);

enum class Flow : uint8_t {
  Next,
  Branch,
  Exit,
  /// Runs once all the lanes that its first operand names have arrived.
  WarpSync,
  Barrier,
};

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::Next;
  bool guarded = false;
  bool guardNegated = false;
  Space space = Space::Generic;
  Slot guard;
  /// An address's displacement, or a branch's target.
  int64_t offset = 0;
  /// How many elements it moves.
  uint8_t count = 0;
  /// A variant, whose meaning is the handler's.
  uint16_t mode = 0;
  uint32_t line = 0;
  std::array<Slot, 15> operands;
};

using Dim3 = std::array<uint32_t, 3>;

/// A register that holds a coordinate of the thread, set as its warp starts.
struct SpecialRegister {
  enum Kind : uint8_t { Thread, BlockSize, Block, GridSize, Lane, WarpIndex, DynamicSharedBytes };
  Kind kind;
  unsigned axis;
  Slot slot;
};

/// Shared variables lie far apart, so that an index cannot run from one into the next, and are no
/// better aligned than they ask to be.
struct SharedVariable {
  static constexpr unsigned spacingShift = 20;
  uint32_t address;
  uint32_t bytes;
  bool dynamic;
};

/// An entry point, with the functions that it calls inlined.
struct Kernel {
  struct Parameter {
    uint32_t offset;
    uint32_t bytes;
  };

  std::string name;
  std::vector<Instruction> code;
  std::vector<std::byte> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Parameter> parameters;
  std::vector<SharedVariable> shared;
  uint32_t parameterBytes = 0;
  uint32_t registerBytes = 0;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;
  /// The narrowest access that may reach shared memory; races are tracked at this grain.
  uint32_t sharedGrain = 16;
  uint32_t maxThreads = 1024;
  std::optional<Dim3> requiredBlock;
};

struct Module {
  /// 78 for PTX 7.8.
  int version = 0;
  /// 90 for sm_90.
  int target = 0;
  /// Whether the target has a suffix, as sm_90a has, and so runs on no later GPU.
  bool exactTarget = false;
  std::map<std::string, Kernel, std::less<>> kernels;
  /// The first contents of the global and constant variables, which start at `moduleWindow`.
  std::vector<std::byte> data;
};

/// Decodes every kernel. What the emulator does not know is an error that names its line.
Expected<Module> parseModule(std::string_view text);

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_PROGRAM_H
