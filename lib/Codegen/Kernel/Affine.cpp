#include "Affine.h"

#include <map>

namespace meshfuse::codegen {
namespace {

void addProduct(int64_t &sum, int64_t value, int64_t factor) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) +
                             static_cast<uint64_t>(value) * static_cast<uint64_t>(factor));
}

Affine withoutZeros(Affine affine) {
  while (!affine.strides.empty() && affine.strides.back() == 0)
    affine.strides.pop_back();
  std::erase_if(affine.terms, [](auto term) { return term.second == 0; });
  return affine;
}

/// `sum + addend * factor`.
Affine addScaled(Affine sum, const Affine &addend, int64_t factor) {
  addProduct(sum.constant, addend.constant, factor);
  sum.strides.resize(std::max(sum.strides.size(), addend.strides.size()));
  for (size_t dim = 0; dim < addend.strides.size(); ++dim)
    addProduct(sum.strides[dim], addend.strides[dim], factor);
  std::map<NodeId, int64_t> terms(sum.terms.begin(), sum.terms.end());
  for (auto [node, coefficient] : addend.terms)
    addProduct(terms[node], coefficient, factor);
  sum.terms.assign(terms.begin(), terms.end());
  return withoutZeros(std::move(sum));
}

} // namespace

Affine operator+(const Affine &lhs, const Affine &rhs) { return addScaled(lhs, rhs, 1); }
Affine operator-(const Affine &lhs, const Affine &rhs) { return addScaled(lhs, rhs, -1); }
Affine operator*(const Affine &affine, int64_t factor) { return addScaled({}, affine, factor); }

std::pair<Affine, Affine> separateMultiples(const Affine &affine, int64_t divisor) {
  auto divideExactly = [&](int64_t &value) { value = value % divisor == 0 ? value / divisor : 0; };
  Affine quotient = affine;
  quotient.constant = affine.constant / divisor - (affine.constant % divisor < 0 ? 1 : 0);
  for (int64_t &stride : quotient.strides)
    divideExactly(stride);
  for (auto &[node, coefficient] : quotient.terms)
    divideExactly(coefficient);
  quotient = withoutZeros(std::move(quotient));
  return {quotient, affine - quotient * divisor};
}

Affine linearize(std::span<const Affine> index, std::span<const int64_t> shape) {
  Affine offset;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    offset = addScaled(index[dim], offset, shape[dim]);
  return offset;
}

} // namespace meshfuse::codegen
