// A packed weight shows only in its load's address. Where the panels are whole, the front half has
// cut the columns into two loops. Otherwise the address has the term `column / kPanelWidth`.

#include "Product.h"

#include "meshfuse/Codegen/Addresses.h"

#include <llvm/ADT/STLExtras.h>

namespace meshfuse::codegen::cpu {
namespace {

/// Packing the right factor costs about as much as multiplying it by a few rows.
constexpr int64_t kLeastRows = 4;
constexpr int64_t kLeastColumns = 8;
constexpr int64_t kLeastDepth = 4;

std::optional<Product::Factor> findFactor(const LoopKernel &kernel, NodeId value) {
  const Node &node = kernel.nodes[value];
  NodeId load = node.opcode == Opcode::Cast ? node.operands[0] : value;
  const Node &source = kernel.nodes[load];
  if (source.opcode != Opcode::Load || !source.operands.empty())
    return std::nullopt;
  return Product::Factor{value, load};
}

/// Whether only the right factor moves along `dim`, and by one element.
bool canBePanel(const Product &product, int dim) {
  return dim != product.depth && product.strideOf(product.right, dim) == 1 &&
         product.strideOf(product.left, dim) == 0 &&
         product.strideOf(product.right, product.depth) == kPanelWidth;
}

/// Takes the term `column / kPanelWidth` out of the right factor's address.
bool takePanelTerm(Product &product) {
  std::vector<Node> &nodes = product.kernel.nodes;
  Affine &address = nodes[product.right.load].address;
  if (address.terms.size() != 1 || nodes[address.terms[0].first].opcode != Opcode::Div)
    return false;
  auto [quotient, coefficient] = address.terms[0];
  const Node &dividend = nodes[nodes[quotient].operands[0]];
  const Node &divisor = nodes[nodes[quotient].operands[1]];
  if (dividend.opcode != Opcode::Index || divisor.opcode != Opcode::Constant ||
      divisor.bits != kPanelWidth || coefficient < 0)
    return false;
  for (int dim = 0; dim < std::ssize(address.strides); ++dim) {
    Affine column = {.strides = std::vector<int64_t>(address.strides.size())};
    column.strides[dim] = 1;
    if (dividend.address != column || !canBePanel(product, dim))
      continue;
    product.columns = dim;
    product.panelStride = coefficient + kPanelWidth;
    address.terms.clear();
    return true;
  }
  return false;
}

/// Joins a loop over panels and the loop inside them. The first is left with one index. Windows
/// that overlap are no panels: tiles take those to lie at least their width apart.
bool joinPanelLoops(Product &product, int place) {
  LoopKernel &kernel = product.kernel;
  int panel = place - 1;
  if (product.extent(place) != kPanelWidth || !canBePanel(product, place) ||
      panel == product.depth || product.strideOf(product.right, panel) < kPanelWidth)
    return false;
  for (const Affine *address : getAddresses(kernel))
    if (address != &product.loadOf(product.right).address &&
        address->strides[panel] != address->strides[place] * kPanelWidth)
      return false;
  product.columns = place;
  product.panelStride = product.strideOf(product.right, panel);
  kernel.dims[place].extent *= std::exchange(kernel.dims[panel].extent, 1);
  for (Affine *address : getAddresses(kernel))
    address->strides[panel] = 0;
  return true;
}

bool findPanels(Product &product) {
  if (takePanelTerm(product))
    return true;
  for (int place = 1; place < std::ssize(product.kernel.dims); ++place)
    if (joinPanelLoops(product, place))
      return true;
  return false;
}

/// Without panels, vectors run along the dimension in which the result is contiguous.
bool findColumns(Product &product) {
  const std::vector<int64_t> &strides = product.kernel.stores.front().address.strides;
  product.columns = static_cast<int>(llvm::find(strides, 1) - strides.begin());
  return product.columns < std::ssize(strides) &&
         product.strideOf(product.left, product.columns) == 0 &&
         product.strideOf(product.right, product.columns) != 0;
}

/// The rows are the longest dimension that the right factor ignores, or else a new one.
void findRows(Product &product) {
  LoopKernel &kernel = product.kernel;
  product.rows = static_cast<int>(kernel.dims.size());
  kernel.dims.push_back({1, false});
  for (Affine *address : getAddresses(kernel))
    address->strides.push_back(0);
  std::vector<int> others;
  for (int dim = 0; dim < std::ssize(kernel.dims); ++dim)
    if (dim != product.depth && dim != product.columns && product.extent(dim) > 1)
      others.push_back(dim);
  for (int dim : others)
    if (product.strideOf(product.right, dim) == 0 &&
        product.extent(dim) > product.extent(product.rows))
      product.rows = dim;
  std::erase(others, product.rows);
  product.batch = std::move(others);
}

std::optional<Product> arrange(Product product, bool packed) {
  if (!(packed ? findPanels(product) : findColumns(product)) ||
      !product.loadOf(product.left).address.terms.empty() ||
      !product.loadOf(product.right).address.terms.empty())
    return std::nullopt;
  findRows(product);
  bool isWorthwhile = packed ? product.hasWholePanels()
                             : product.extent(product.rows) >= kLeastRows &&
                                   product.extent(product.columns) >= kLeastColumns;
  return isWorthwhile ? std::optional(std::move(product)) : std::nullopt;
}

} // namespace

bool Product::hasWholePanels() const {
  const Node &load = loadOf(right);
  int64_t lastPanel = (extent(columns) - 1) / kPanelWidth;
  int64_t end =
      load.address.constant + lastPanel * std::max(panelStride, kPanelWidth) + kPanelWidth;
  for (int dim = 0; dim < std::ssize(kernel.dims); ++dim)
    if (dim != columns)
      end += std::max<int64_t>(strideOf(right, dim), 0) * (extent(dim) - 1);
  return strideOf(right, columns) == 1 && end <= kernel.buffers[load.slot].elements;
}

std::optional<Product> findProduct(const LoopKernel &kernel) {
  auto isInner = [](LoopDim dim) { return dim.inner; };
  auto isReduce = [](const Node &node) { return node.opcode == Opcode::Reduce; };
  if (llvm::count_if(kernel.dims, isInner) != 1 || llvm::count_if(kernel.nodes, isReduce) != 1 ||
      kernel.stores.empty() || llvm::any_of(kernel.stores, std::mem_fn(&Store::perElement)))
    return std::nullopt;
  auto depth = llvm::find_if(kernel.dims, isInner);
  auto sum = llvm::find_if(kernel.nodes, isReduce);
  const Node &term = kernel.nodes[sum->operands[0]];
  if (sum->reduction != Reduction::Sum || sum->type != ElementType::F32 ||
      term.opcode != Opcode::Mul || depth->extent < kLeastDepth)
    return std::nullopt;
  std::optional<Product::Factor> first = findFactor(kernel, term.operands[0]);
  std::optional<Product::Factor> second = findFactor(kernel, term.operands[1]);
  if (!first || !second || first->load == second->load)
    return std::nullopt;

  Product product{.kernel = kernel,
                  .sum = static_cast<NodeId>(sum - kernel.nodes.begin()),
                  .left = *first,
                  .right = *second,
                  .depth = static_cast<int>(depth - kernel.dims.begin())};
  for (bool packed : {true, false}) {
    for (int order = 0; order < 2; ++order, std::swap(product.left, product.right))
      if (std::optional<Product> arranged = arrange(product, packed))
        return arranged;
  }
  return std::nullopt;
}

} // namespace meshfuse::codegen::cpu
