// Strides can describe an einsum as a batch of matrix products if the contracted letters stand
// together, in one order, in both operands, and no tensor ends in a batch letter.

#include "PassSupport.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_LAYOUTPRODUCTS
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// A transpose pays when the product uses each element at least this often.
constexpr int64_t kMinReuse = 8;

class ProductLayout {
public:
  ProductLayout(EinsumOp op, MeshTable &meshes) : op(op), meshes(meshes), builder(op) {
    for (auto [term, subscripts] : llvm::zip_equal(terms, op.getSubscripts()))
      term = subscripts.str();
    for (unsigned side : {0U, 1U})
      for (auto [letter, size] : llvm::zip_equal(terms[side], shapeOf(op.getOperand(side))))
        sizes[letter] = size;
  }

  void run() {
    if (std::min({count(getLetters(0, isFree)), count(getLetters(1, isFree)),
                  count(getLetters(0, isContracted))}) < kMinReuse)
      return;
    // The larger operand keeps its order of contracted letters, if it can.
    unsigned larger = count(terms[1]) > count(terms[0]) ? 1 : 0;
    std::string contracted = getLetters(larger, isContracted);
    for (unsigned side : {0U, 1U}) {
      std::string letters = withoutSingles(terms[side]);
      if (StringRef(letters).contains(withoutSingles(contracted)) &&
          !isBatch(*this, letters.back()))
        continue;
      std::string wanted = getLetters(side, isBatch) + getLetters(side, isFree) + contracted;
      op.setOperand(side, transpose(op.getOperand(side), terms[side], wanted));
      terms[side] = wanted;
    }
    if (isBatch(*this, withoutSingles(terms[2]).back()))
      transposeResult(getLetters(2, isBatch) + getLetters(0, isFree) + getLetters(1, isFree));
    op.setEquation(concat(terms[0], ",", terms[1], "->", terms[2]));
  }

private:
  using Test = bool (*)(const ProductLayout &, char);

  bool has(unsigned tensor, char letter) const { return llvm::is_contained(terms[tensor], letter); }
  static bool isContracted(const ProductLayout &self, char letter) { return !self.has(2, letter); }
  static bool isFree(const ProductLayout &self, char letter) {
    return self.has(0, letter) != self.has(1, letter);
  }
  static bool isBatch(const ProductLayout &self, char letter) {
    return !isContracted(self, letter) && !isFree(self, letter);
  }

  std::string getLetters(unsigned tensor, Test test) const {
    std::string letters = terms[tensor];
    std::erase_if(letters, [&](char letter) { return !test(*this, letter); });
    return letters;
  }

  std::string withoutSingles(std::string letters) const {
    std::erase_if(letters, [&](char letter) { return sizes.lookup(letter) == 1; });
    return letters;
  }

  int64_t count(StringRef letters) const {
    return elementCount(
        llvm::map_to_vector(letters, [&](char letter) { return sizes.lookup(letter); }));
  }

  /// The type of `value`, whose dimensions are `from`, with them in the order `to`.
  Type permuteType(Value value, StringRef from, StringRef to) {
    const TensorLayout &layout = meshes.getLayout(value);
    TensorLayout permuted = layout;
    for (auto [dim, letter] : llvm::enumerate(to)) {
      permuted.shape[dim] = layout.shape[from.find(letter)];
      permuted.sharding.dims[dim] = layout.sharding.dims[from.find(letter)];
    }
    return meshes.getType(tensorType(value).clone(permuted.shape), permuted.sharding);
  }

  TransposeOp transpose(Value value, StringRef from, StringRef to) {
    auto dims = llvm::map_to_vector(
        to, [&](char letter) { return static_cast<int64_t>(from.find(letter)); });
    return TransposeOp::create(builder, op.getLoc(), permuteType(value, from, to), value, dims);
  }

  void transposeResult(const std::string &computed) {
    Value result = op.getResult();
    Type declared = result.getType();
    result.setType(permuteType(result, terms[2], computed));
    builder.setInsertionPointAfter(op);
    TransposeOp back = transpose(result, computed, terms[2]);
    back->getResult(0).setType(declared);
    result.replaceAllUsesExcept(back, back);
    terms[2] = computed;
  }

  EinsumOp op;
  MeshTable &meshes;
  OpBuilder builder;
  /// The letters of the two operands and the result.
  std::array<std::string, 3> terms;
  llvm::SmallDenseMap<char, int64_t> sizes;
};

struct LayOutProducts : impl::LayOutProductsBase<LayOutProducts> {
  void runOnOperation() override {
    if (failed(verifyStage(getOperation(), Stage::Sharded)))
      return signalPassFailure();
    MeshTable meshes(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (EinsumOp op : function.getOps<EinsumOp>())
        ProductLayout(op, meshes).run();
  }
};

} // namespace
} // namespace meshfuse
