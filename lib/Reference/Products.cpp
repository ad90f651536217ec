// Einsum and attention.

#include "Evaluate.h"
#include "MatrixProduct.h"

#include <cmath>

namespace meshfuse::reference {
namespace {

/// The letters of `a` that `b` also has.
std::string sharedLetters(llvm::StringRef a, llvm::StringRef b) {
  std::string letters;
  llvm::copy_if(a, std::back_inserter(letters), [&](char letter) { return b.contains(letter); });
  return letters;
}

/// The letters of `a` that `b` lacks.
std::string ownLetters(llvm::StringRef a, llvm::StringRef b) {
  std::string letters;
  llvm::copy_if(a, std::back_inserter(letters), [&](char letter) { return !b.contains(letter); });
  return letters;
}

/// `tensor`, whose dimensions have the letters `from`, with them in the order `to`.
Tensor reorder(const Tensor &tensor, llvm::StringRef from, llvm::StringRef to) {
  std::vector<int64_t> dims;
  for (char letter : to)
    dims.push_back(static_cast<int64_t>(from.find(letter)));
  return transpose(tensor, dims);
}

/// `tensor`, whose dimensions have `letters`, with each of three `groups` as one dimension.
Tensor toMatrices(const Tensor &tensor, llvm::StringRef letters,
                  const std::array<std::string, 3> &groups) {
  Tensor matrices = reorder(tensor, letters, groups[0] + groups[1] + groups[2]);
  matrices.shape = {1, 1, 1};
  for (size_t group = 0; group < groups.size(); ++group)
    for (char letter : groups[group])
      matrices.shape[group] *= tensor.shape[letters.find(letter)];
  return matrices;
}

void evaluate(EinsumOp op, Operands operands, Tensor &result) {
  auto [inputs, out] = op.getEquation().split("->");
  auto [left, right] = inputs.split(',');
  std::string both = sharedLetters(left, right);
  std::string batch = sharedLetters(both, out);
  std::string summed = ownLetters(both, out);
  std::string rows = ownLetters(left, right);
  std::string columns = ownLetters(right, left);

  Tensor product = toMatrices(result, out, {batch, rows, columns});
  addMatrixProducts(toMatrices(*operands[0], left, {batch, rows, summed}),
                    toMatrices(*operands[1], right, {batch, summed, columns}), product);
  std::string productLetters = batch + rows + columns;
  product.shape.clear();
  for (char letter : productLetters)
    product.shape.push_back(result.shape[out.find(letter)]);
  result = reorder(product, productLetters, out);
}

/// Attention, one query of one head at a time.
class Attention {
public:
  template <typename OpT>
  Attention(OpT op, Operands operands)
      : query(*operands[0]), key(*operands[1]), value(*operands[2]),
        mask(op.getMask() ? operands.back() : nullptr), causal(op.getCausal()),
        scale(op.getScale() ? op.getScale()->convertToDouble() : getDefaultScale(query.shape[3])) {}

  /// Adds the result's row for batch `b`, query `s` and head `h`.
  void attend(int64_t b, int64_t s, int64_t h, Tensor &result) const {
    for (auto [t, weight] : weighKeys(b, s, h))
      addTo(result, {b, s, h, 0}, weight, row(value, b, t, keyHeadOf(h)));
  }

  /// Adds what that row gives to the gradients for the query, the key and the value.
  void differentiate(int64_t b, int64_t s, int64_t h, const Tensor &output, const Tensor &gradient,
                     std::span<Tensor> results) const {
    int64_t keyHead = keyHeadOf(h);
    std::span<const Element> incoming = row(gradient, b, s, h);
    double mean = dot(incoming, row(output, b, s, h));
    for (auto [t, weight] : weighKeys(b, s, h)) {
      double forProduct = scale * weight * (dot(incoming, row(value, b, t, keyHead)) - mean);
      addTo(results[0], {b, s, h, 0}, forProduct, row(key, b, t, keyHead));
      addTo(results[1], {b, t, keyHead, 0}, forProduct, row(query, b, s, h));
      addTo(results[2], {b, t, keyHead, 0}, weight, incoming);
    }
  }

private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  /// Without a depth every product is zero, which an infinite scale would turn into NaN.
  static double getDefaultScale(int64_t depth) {
    return depth == 0 ? 1 : 1 / std::sqrt(static_cast<double>(depth));
  }

  int64_t keyHeadOf(int64_t h) const { return h / (query.shape[2] / key.shape[2]); }

  /// The keys that a row sees, and their probabilities.
  std::vector<std::pair<int64_t, double>> weighKeys(int64_t b, int64_t s, int64_t h) const {
    std::vector<std::pair<int64_t, double>> scores;
    double largest = -kInfinity;
    for (int64_t t = 0; t < key.shape[1]; ++t) {
      double bias = getBias({b, h, s, t});
      if (bias == -kInfinity)
        continue;
      double product = dot(row(query, b, s, h), row(key, b, t, keyHeadOf(h)));
      scores.emplace_back(t, scale * product + bias);
      largest = std::max(largest, scores.back().second);
    }

    double total = 0;
    for (auto [t, score] : scores)
      total += std::exp(score - largest);
    for (auto &[t, score] : scores)
      score = std::exp(score - largest) / total;
    return scores;
  }

  static void addTo(Tensor &sums, std::array<int64_t, 4> first, double factor,
                    std::span<const Element> addends) {
    auto sum = sums.elements.begin() + sums.offsetOf(first);
    for (const Element &addend : addends) {
      *sum = Element(sum->real() + factor * addend.real());
      ++sum;
    }
  }

  static std::span<const Element> row(const Tensor &tensor, int64_t b, int64_t position,
                                      int64_t head) {
    int64_t first = tensor.offsetOf(std::array<int64_t, 4>{b, position, head, 0});
    return std::span(tensor.elements).subspan(first, tensor.shape[3]);
  }

  static double dot(std::span<const Element> a, std::span<const Element> b) {
    double sum = 0;
    for (size_t d = 0; d < a.size(); ++d)
      sum += a[d].real() * b[d].real();
    return sum;
  }

  /// What is added to the score at (batch, head, query, key): minus infinity if the key is unseen.
  double getBias(std::array<int64_t, 4> index) const {
    if (causal && index[3] - index[2] > *causal)
      return -kInfinity;
    if (!mask)
      return 0;
    for (size_t dim = 0; dim < index.size(); ++dim)
      index[dim] = mask->shape[dim] == 1 ? 0 : index[dim];
    if (isFloat(mask->type))
      return mask->at(index).real();
    return mask->at(index).integer() ? 0 : -kInfinity;
  }

  const Tensor &query;
  const Tensor &key;
  const Tensor &value;
  const Tensor *mask;
  std::optional<int64_t> causal;
  double scale;
};

void evaluate(AttentionOp op, Operands operands, Tensor &result) {
  Attention attention(op, operands);
  forEachIndex({result.shape[0], result.shape[1], result.shape[2]},
               [&](const Index &index) { attention.attend(index[0], index[1], index[2], result); });
}

} // namespace

void evaluateAttentionGradient(AttentionGradientOp op, Operands operands,
                               std::span<Tensor> results) {
  Attention attention(op, operands);
  const Shape &shape = operands[0]->shape;
  forEachIndex({shape[0], shape[1], shape[2]}, [&](const Index &index) {
    attention.differentiate(index[0], index[1], index[2], *operands[3], *operands[4], results);
  });
}

bool evaluateProduct(mlir::Operation *op, Operands operands, Tensor &result) {
  return evaluateAs<EinsumOp, AttentionOp>(op,
                                           [&](auto typed) { evaluate(typed, operands, result); });
}

} // namespace meshfuse::reference
