// Launches the runtime's own kernels, which copy and combine boxes within one GPU.

#include "CUDA/Mover.h"

#include <algorithm>
#include <numeric>

namespace meshfuse::runtime::cuda {
namespace {

constexpr std::string_view kMovePtx =
#include "MoveKernels.ptx.inc"
    ;

constexpr int64_t kWidestUnit = 16;
/// Enough to fill any GPU many times over. The threads of a larger move loop.
constexpr uint64_t kMaxBlocks = 1 << 16;

/// One dimension of a move, with its strides in bytes.
struct Dim {
  int64_t size = 1;
  int64_t to = 0;
  int64_t own = 0;
  int64_t staged = 0;
};

/// The fewest dimensions that describe a move, minor first. The first is contiguous.
std::vector<Dim> coalesce(const Move &move, const Region &own, int64_t width) {
  std::vector<Dim> dims = {{1, width, width, width}};
  int64_t dense = width;
  for (size_t index = move.shape.size(); index-- > 0;) {
    Dim dim = {move.shape[index], move.to.strides[index] * width, own.strides[index] * width,
               dense};
    dense *= dim.size;
    Dim &last = dims.back();
    if (dim.size == 1 || (dim.to == last.to * last.size && dim.own == last.own * last.size))
      last.size *= dim.size;
    else
      dims.push_back(dim);
  }
  return dims;
}

/// The most bytes, up to 16, that every access of the move is aligned to.
int64_t commonAlignment(const MoveLaunch &launch, std::span<const Dim> dims) {
  int64_t bytes = kWidestUnit;
  for (int64_t each : {dims.front().size * dims.front().to, launch.to.offset, launch.own.offset,
                       launch.staged.offset, static_cast<int64_t>(launch.arguments.spacing)})
    bytes = std::gcd(bytes, each);
  for (const Dim &dim : dims.subspan(1))
    bytes = std::gcd(bytes, std::gcd(dim.to, dim.own));
  return bytes;
}

/// Adds `launch` for `dims`, once for each index of those that the kernel has no room for.
void unroll(MoveLaunch launch, std::span<const Dim> dims, int64_t unit, MoveLaunches &launches) {
  if (dims.size() > 1 + kOuterDims) {
    const Dim &outer = dims.back();
    for (int64_t index = 0; index < outer.size; ++index) {
      unroll(launch, dims.first(dims.size() - 1), unit, launches);
      launch.to.offset += outer.to;
      launch.own.offset += outer.own;
      launch.staged.offset += outer.staged;
    }
    return;
  }
  MoveArguments &arguments = launch.arguments;
  arguments.units = arguments.unitsPerRow = dims.front().size * dims.front().to / unit;
  for (size_t index = 0; index < kOuterDims; ++index) {
    Dim dim = index + 1 < dims.size() ? dims[index + 1] : Dim();
    arguments.units *= dim.size;
    if (index + 1 < kOuterDims)
      arguments.sizes[index] = dim.size;
    arguments.to.strides[index] = dim.to;
    arguments.own.strides[index] = dim.own;
    arguments.staged.strides[index] = dim.staged;
  }
  launches.push_back(launch);
}

CombineOp combineOp(ElementType type, Reduction reduction) {
  bool isBool = type == ElementType::I1;
  switch (reduction) {
  case Reduction::Sum:
    return isBool ? CombineOp::Max : CombineOp::Sum;
  case Reduction::Prod:
    return CombineOp::Prod;
  case Reduction::Max:
    return CombineOp::Max;
  default:
    return CombineOp::Min;
  }
}

/// Describes where the addends of a reduction are. Returns the device's own, or any if it has none.
const Region &locateAddends(const Move &move, int64_t width, const Spaces &spaces,
                            MoveLaunch &launch) {
  auto isStaged = [](const Region &region) { return region.first.space == Place::Space::Staging; };
  auto own = std::ranges::find_if_not(move.from, isStaged);
  launch.staged = spaces[std::ranges::find_if(move.from, isStaged)->first];
  launch.arguments.spacing = elementCount(move.shape) * width;
  launch.arguments.addends = move.from.size();
  launch.arguments.ownIndex = own - move.from.begin();
  return own == move.from.end() ? move.from.front() : *own;
}

} // namespace

Address Spaces::operator[](const Place &place) const {
  if (place.space == Place::Space::Staging)
    return staging + place.offset;
  return (place.space == Place::Space::Source ? source : target) + place.offset;
}

Status MoveLaunch::issue(const Gpu &gpu, const RunMemory &memory) const {
  MoveArguments bound = arguments;
  bound.to.address = toDevicePointer(memory[to]);
  bound.own.address = toDevicePointer(memory[own]);
  if (bound.addends > 0)
    bound.staged.address = toDevicePointer(memory[staged]);
  void *parameter = &bound;
  uint64_t blocks = std::min((bound.units + kMoveBlockSize - 1) / kMoveBlockSize, kMaxBlocks);
  return gpu.driver.check(gpu.driver.launchKernel(function, blocks, 1, 1, kMoveBlockSize, 1, 1, 0,
                                                  gpu.communicationStream(), &parameter, nullptr),
                          "launching a copy");
}

Status Mover::plan(const Move &move, ElementType type, Reduction reduction, const Spaces &spaces,
                   MoveLaunches &launches) {
  int64_t width = byteWidth(type);
  bool isCopy = move.from.size() == 1;
  MoveLaunch launch;
  const Region &own = isCopy ? move.from.front() : locateAddends(move, width, spaces, launch);
  launch.to = spaces[move.to.first];
  launch.own = spaces[own.first];
  launch.arguments.op = combineOp(type, reduction);

  std::vector<Dim> dims = coalesce(move, own, width);
  int64_t unit = commonAlignment(launch, dims);
  if (!isCopy && unit < kWidestUnit)
    unit = width;
  std::string_view stored = nameOf(type == ElementType::I1 ? ElementType::I8 : type);
  MF_ASSIGN(launch.function,
            find(isCopy ? concat("copy_", unit) : concat("combine_", stored, "_", unit)));
  unroll(launch, dims, unit, launches);
  return {};
}

Status Mover::planCopy(Address from, Address to, int64_t bytes, MoveLaunches &launches) {
  Move move = {{bytes}, {{{Place::Space::Source}, {1}}}, {{Place::Space::Target}, {1}}};
  return plan(move, ElementType::I8, Reduction::Sum, {from, to}, launches);
}

Expected<CUfunction> Mover::find(const std::string &symbol) {
  if (!module) {
    MF_ASSIGN(module, gpu.loadModule(std::string(kMovePtx)));
  }
  return gpu.findFunction(module.get(), symbol);
}

} // namespace meshfuse::runtime::cuda
