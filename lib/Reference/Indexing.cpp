// Ops that read or write at positions known only at run time.
//
// Each relates a `whole` tensor to a `part` of it. The elements of the part whose position is out
// of range are not visited, so they read zero and write nothing.

#include "Evaluate.h"

namespace meshfuse::reference {
namespace {

/// Takes an index of the whole, and the index of the part that belongs there.
using Visit = llvm::function_ref<void(const Index &, const Index &)>;

/// `part[b, p, i, q]` belongs at `whole[b, p, indices[b, i], q]`.
void forEachLookup(const Shape &whole, const Shape &part, const Tensor &indices, int64_t dim,
                   int64_t batch, Visit visit) {
  int64_t lookupRank = std::ssize(indices.shape) - batch;
  Index inIndices;
  Index inWhole;
  forEachIndex(part, [&](const Index &inPart) {
    auto lookupBegin = inPart.begin() + dim;
    auto lookupEnd = lookupBegin + lookupRank;
    inIndices.assign(inPart.begin(), inPart.begin() + batch);
    inIndices.insert(inIndices.end(), lookupBegin, lookupEnd);
    int64_t position = indices.at(inIndices).integer();
    if (position < 0 || position >= whole[dim])
      return;
    inWhole.assign(inPart.begin(), lookupBegin);
    inWhole.push_back(position);
    inWhole.insert(inWhole.end(), lookupEnd, inPart.end());
    visit(inWhole, inPart);
  });
}

/// `part[i]` belongs at `whole[offset + i]` along `dim`.
void forEachShifted(const Shape &whole, const Shape &part, const Tensor &offset, size_t dim,
                    Visit visit) {
  int64_t start = offset.elements[0].integer();
  Index inWhole;
  forEachIndex(part, [&](const Index &inPart) {
    if (start < -inPart[dim] || start >= whole[dim] - inPart[dim])
      return;
    inWhole = inPart;
    inWhole[dim] += start;
    visit(inWhole, inPart);
  });
}

void evaluate(GatherOp op, Operands operands, Tensor &result) {
  const Tensor &input = *operands[0];
  forEachLookup(input.shape, result.shape, *operands[1], op.getDimAttr().getInt(),
                static_cast<int64_t>(op.getBatch()),
                [&](const Index &from, const Index &to) { result.at(to) = input.at(from); });
}

void evaluate(ScatterOp op, Operands operands, Tensor &result) {
  const Tensor &updates = *operands[2];
  bool adds = op.getMode() == ScatterMode::Add;
  result.elements = operands[0]->elements;
  forEachLookup(result.shape, updates.shape, *operands[1], op.getDimAttr().getInt(),
                static_cast<int64_t>(op.getBatch()), [&](const Index &to, const Index &from) {
                  Element &target = result.at(to);
                  Element update = updates.at(from);
                  target = adds ? combine(Reduction::Sum, result.type, target, update) : update;
                });
}

void evaluate(DynamicSliceOp op, Operands operands, Tensor &result) {
  const Tensor &input = *operands[0];
  forEachShifted(input.shape, result.shape, *operands[1], op.getDim(),
                 [&](const Index &from, const Index &to) { result.at(to) = input.at(from); });
}

void evaluate(DynamicUpdateOp op, Operands operands, Tensor &result) {
  const Tensor &update = *operands[2];
  result.elements = operands[0]->elements;
  forEachShifted(result.shape, update.shape, *operands[1], op.getDim(),
                 [&](const Index &to, const Index &from) { result.at(to) = update.at(from); });
}

} // namespace

bool evaluateIndexing(mlir::Operation *op, Operands operands, Tensor &result) {
  return evaluateAs<GatherOp, ScatterOp, DynamicSliceOp, DynamicUpdateOp>(
      op, [&](auto typed) { evaluate(typed, operands, result); });
}

} // namespace meshfuse::reference
