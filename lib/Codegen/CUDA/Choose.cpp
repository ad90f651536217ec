// Chooses a LoopKernel's strategy, and orders its dimensions so that neighbouring threads touch
// neighbouring bytes.

#include "Regroup.h"
#include "Strategies.h"
#include "Traffic.h"

#include <ranges>

namespace meshfuse::codegen::cuda {
namespace {

/// A transposed tile takes in further dimensions until its sides are this long.
constexpr int64_t kTransposedSide = 64;

std::vector<int> allDims(const KernelAnalysis &analysis) {
  std::vector<int> dims = analysis.outerDims();
  llvm::append_range(dims, analysis.innerDims());
  return dims;
}

/// Of `dims`, the one along which a warp's `streams` touch the least memory. Ties go to the last.
int cheapestDim(const KernelAnalysis &analysis, const std::vector<int> &dims,
                const std::vector<Access> &streams) {
  auto cost = [&](int dim) {
    double total = analysis.kernel().dims[dim].extent < 2 ? HUGE_VAL : 0;
    for (const Access &access : streams) {
      // A strided access takes a whole sector for each element.
      const Movement movement = analysis.movementOf(*access.address, dim);
      const bool reversed = movement == Movement::Strided && access.address->strides[dim] == -1;
      const double spread = movement == Movement::Invariant                ? 0.5
                            : movement == Movement::Contiguous || reversed ? 1
                            : movement == Movement::DataDependent          ? 4
                                                                           : 8;
      total += spread * double(access.bytesReached);
    }
    return total;
  };
  return std::ranges::min(std::views::reverse(dims), {}, cost);
}

/// `dims` by falling stride in the largest stream, with `minor` last.
std::vector<int> sorted(std::vector<int> dims, const Traffic &traffic, int minor = -1) {
  const Affine &address = *traffic.streams().front().address;
  std::ranges::sort(dims, std::greater(), [&](int dim) {
    const int64_t stride = std::abs(address.strides[dim]);
    return std::tuple(dim != minor, stride == 0, stride, -dim);
  });
  return dims;
}

/// Moves from `free` to the front of `group` the dimensions that continue it in `address`.
void extend(std::vector<int> &group, std::vector<int> &free, const LoopKernel &kernel,
            const Affine &address) {
  for (int64_t length = kernel.dims[group.front()].extent; length < kTransposedSide;) {
    auto next = std::ranges::find(free, length, [&](int dim) { return address.strides[dim]; });
    if (next == free.end())
      return;
    length *= kernel.dims[*next].extent;
    group.insert(group.begin(), *next);
    free.erase(next);
  }
}

/// For a kernel whose points, over `dims`, are independent.
void emitPoints(KernelCode &code, const LoopKernel &kernel, std::vector<int> dims) {
  const KernelAnalysis analysis(kernel);
  const Traffic traffic(analysis);
  std::erase_if(dims, [&](int dim) { return kernel.dims[dim].extent == 1; });
  std::vector<Access> stores = traffic.streams();
  std::erase_if(stores, [](const Access &access) { return access.load != kNoNode; });
  if (dims.empty() || stores.empty())
    return emitElementwise(code, regroup(kernel, {{sorted(dims, traffic)}}));

  // The largest store decides; the others follow it or go with the transposed loads.
  stores.resize(1);
  const int minor = cheapestDim(analysis, dims, stores);
  // A transpose may do one store of a point before it loads what another needs.
  const bool mayTranspose = !kernel.inPlace || kernel.stores.size() == 1;
  for (const Access &access : traffic.streams()) {
    auto along = std::ranges::find_if(dims, [&](int dim) {
      return analysis.movementOf(*access.address, dim) == Movement::Contiguous;
    });
    if (!mayTranspose || along == dims.end() ||
        analysis.movementOf(*access.address, minor) != Movement::Strided)
      continue;
    std::vector<int> loadDims{*along};
    std::vector<int> storeDims{minor};
    std::erase_if(dims, [&](int dim) { return dim == loadDims[0] || dim == minor; });
    extend(storeDims, dims, kernel, *stores[0].address);
    extend(loadDims, dims, kernel, *access.address);
    return emitTranspose(code, regroup(kernel, {{sorted(dims, traffic)}, {loadDims}, {storeDims}}));
  }
  emitElementwise(code, regroup(kernel, {{sorted(dims, traffic, minor)}}));
}

/// `kernel` with only its stores for each element, or only those for each row.
LoopKernel keepStores(LoopKernel kernel, bool perElement) {
  std::erase_if(kernel.stores, [&](const Store &store) { return store.perElement != perElement; });
  return kernel;
}

void emitWithRows(KernelCode &code, const KernelAnalysis &analysis) {
  const LoopKernel &kernel = analysis.kernel();
  const Traffic traffic(analysis);
  const std::vector<int> dims = allDims(analysis);
  const int minor = dims.empty() ? -1 : cheapestDim(analysis, dims, traffic.streams());
  const std::vector<int> inner =
      kernel.ordered ? analysis.innerDims() : sorted(analysis.innerDims(), traffic, minor);
  const LoopKernel rows =
      regroup(kernel, {{sorted(analysis.outerDims(), traffic, minor)}, {inner, true}});
  if (kernel.ordered)
    emitScatter(code, rows);
  else
    emitRows(code, rows, minor >= 0 && !kernel.dims[minor].inner ? kRowDim : kColumnDim);
}

} // namespace

void emitLoopKernel(KernelCode &code, const LoopKernel &kernel) {
  if (kernel.stores.empty())
    return;
  const KernelAnalysis analysis(kernel);
  if (!analysis.passes().empty() || analysis.scan())
    return emitWithRows(code, analysis);
  if (analysis.rowLength() == 1)
    return emitPoints(code, kernel, analysis.outerDims());

  const LoopKernel elements = keepStores(kernel, true);
  if (!elements.stores.empty() && analysis.rowLength() > 0) {
    if (kernel.ordered)
      emitWithRows(code, KernelAnalysis(elements));
    else
      emitPoints(code, elements, allDims(analysis));
  }
  if (const LoopKernel rows = keepStores(kernel, false); !rows.stores.empty())
    emitPoints(code, rows, analysis.outerDims());
}

} // namespace meshfuse::codegen::cuda
