// Let a shift grow by `c`, which has a number for each of its elements, or rows. A value `v` that
// is computed from it then becomes `v + k c` or `v exp(k c)`, for an integer `k`, or changes in
// some other way. The shift cancels if every path from it reaches `k = 0` through the first two
// kinds.

#include "Training/Gradients/Shifts.h"

#include "Training/Gradients/Rules.h"

#include <set>

using namespace mlir;

namespace meshfuse {
namespace {

/// Softmaxes need 1. A bound keeps a chain of doublings from overflowing.
constexpr int kMaxMultiple = 8;

struct Change {
  enum class Kind : uint8_t { Added, Scaled };

  Kind kind = Kind::Added;
  /// `k`; 0 if the value does not change.
  int multiple = 0;
  /// The dimensions of the value that those of `c` became, leaving out any of size 1.
  SmallVector<int64_t> rows;
};

using Kind = Change::Kind;

SmallVector<int64_t> getLongDims(Value value) {
  return llvm::filter_to_vector(llvm::seq(tensorType(value).getRank()),
                                [&](int64_t dim) { return shapeOf(value)[dim] != 1; });
}

/// The change of a sum or a product, if `sign` is 1, or of a difference or a quotient.
std::optional<Change> combine(Kind kind, const Change &lhs, int sign, const Change &rhs) {
  const Change &changed = lhs.multiple != 0 ? lhs : rhs;
  for (const Change *side : {&lhs, &rhs})
    if (side->multiple != 0 && (side->kind != kind || side->rows != changed.rows))
      return std::nullopt;
  return Change{kind, lhs.multiple + (sign * rhs.multiple), changed.rows};
}

/// The change after an op that turns the dimensions `from` into `to`, and loses the others.
std::optional<Change> moveRows(Change change, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  for (int64_t &dim : change.rows) {
    const auto *found = llvm::find(from, dim);
    if (found == from.end())
      return std::nullopt;
    dim = to[found - from.begin()];
  }
  return change;
}

std::optional<Change> followRows(Operation *op, const Change &change) {
  Value input = op->getOperand(0);
  Value result = op->getResult(0);
  auto getDims = [](Value value) {
    return llvm::to_vector(llvm::seq(tensorType(value).getRank()));
  };
  auto getLongSizes = [](Value value) {
    return llvm::filter_to_vector(shapeOf(value), [](int64_t size) { return size != 1; });
  };
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return moveRows(change, getDims(input), broadcast.getDims());
  if (isa<ReshapeOp>(op) && getLongSizes(input) == getLongSizes(result))
    return moveRows(change, getLongDims(input), getLongDims(result));
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce || reduce.getKind() != Combiner::Sum || change.kind != Kind::Scaled)
    return std::nullopt;
  return moveRows(change, getOtherDims(shapeOf(input).size(), reduce.getDims()), getDims(result));
}

/// The change of the one result of `op`; none if it is of neither kind.
std::optional<Change> findChange(Operation *op, const DenseMap<Value, Change> &changes) {
  Change first = changes.lookup(op->getOperands().front());
  Change last = changes.lookup(op->getOperands().back());
  if (isa<AddOp, SubOp>(op))
    return combine(Kind::Added, first, isa<AddOp>(op) ? 1 : -1, last);
  if (isa<MulOp, DivOp>(op))
    return combine(Kind::Scaled, first, isa<MulOp>(op) ? 1 : -1, last);
  if (isa<CastOp, ReshardOp>(op))
    return first;
  if (isa<ExpOp>(op) && first.kind == Kind::Added)
    return Change{Kind::Scaled, first.multiple, first.rows};
  if (isa<LogOp>(op) && first.kind == Kind::Scaled)
    return Change{Kind::Added, first.multiple, first.rows};
  return followRows(op, first);
}

bool cancels(Value shift) {
  auto isEarlier = [](Operation *a, Operation *b) { return a != b && a->isBeforeInBlock(b); };
  std::set<Operation *, decltype(isEarlier)> pending(shift.user_begin(), shift.user_end());
  DenseMap<Value, Change> changes = {{shift, {Kind::Added, 1, getLongDims(shift)}}};
  while (!pending.empty()) {
    Operation *op = pending.extract(pending.begin()).value();
    if (op->getNumResults() != 1)
      return false;
    // No gradient comes back through a comparison or an integer.
    if (!isFloat(elementTypeOf(op->getResult(0))))
      continue;
    std::optional<Change> change = findChange(op, changes);
    if (!change || std::abs(change->multiple) > kMaxMultiple)
      return false;
    if (change->multiple == 0)
      continue;
    changes[op->getResult(0)] = *change;
    pending.insert(op->user_begin(), op->user_end());
  }
  return true;
}

} // namespace

DenseSet<Value> findCancellingShifts(func::FuncOp function) {
  DenseSet<Value> shifts;
  for (SubOp sub : function.getOps<SubOp>()) {
    if (llvm::none_of(sub->getUsers(), llvm::IsaPred<ExpOp>))
      continue;
    Value shift = sub.getRhs();
    while (isa_and_present<BroadcastOp, ReshapeOp, ReshardOp, CastOp>(shift.getDefiningOp()))
      shift = shift.getDefiningOp()->getOperand(0);
    if (cancels(shift))
      shifts.insert(shift);
  }
  return shifts;
}

} // namespace meshfuse
