#include "meshfuse/Dialect/Types.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace meshfuse {
namespace {

/// The comma-separated terms of one side of an equation.
SmallVector<StringRef> splitTerms(StringRef side, size_t tensors) {
  SmallVector<StringRef> terms;
  if (tensors > 0 || !side.empty())
    side.split(terms, ',');
  return terms;
}

} // namespace

ShardingRule ShardingRule::whole(Operation *op) {
  ShardingRule rule;
  for (Value operand : op->getOperands())
    rule.operands.emplace_back(shapeOf(operand).size());
  for (Value result : op->getResults())
    rule.results.emplace_back(shapeOf(result).size());
  return rule;
}

ShardingRule ShardingRule::elementwise(Operation *op, ArrayRef<Reduction> passes) {
  ShardingRule rule = whole(op);
  for (auto [dim, size] : llvm::enumerate(shapeOf(op->getResult(0))))
    rule.results[0][dim] = rule.addFactor(size);
  for (TensorRule &operand : rule.operands)
    if (operand.size() == rule.results[0].size())
      operand = rule.results[0];
  for (Reduction reduction : passes)
    rule.commutations.push_back({reduction, llvm::to_vector<2>(llvm::seq(op->getNumOperands()))});
  return rule;
}

FailureOr<ShardingRule> ShardingRule::fromEquation(Operation *op, StringRef equation) {
  auto fail = [&] { return op->emitOpError() << "has the equation \"" << equation << "\", "; };
  if (equation.count("->") != 1)
    return fail() << "which needs one \"->\"";
  auto [inputs, outputs] = equation.split("->");
  SmallVector<StringRef> terms = splitTerms(inputs, op->getNumOperands());
  size_t operandTerms = terms.size();
  terms.append(splitTerms(outputs, op->getNumResults()));
  if (operandTerms != op->getNumOperands() || terms.size() - operandTerms != op->getNumResults())
    return fail() << "but " << op->getNumOperands() << " operands and " << op->getNumResults()
                  << " results";

  ShardingRule rule = whole(op);
  llvm::SmallDenseMap<char, DimRule> letters;
  for (auto [index, term] : llvm::enumerate(terms)) {
    bool isOperand = index < operandTerms;
    ArrayRef<int64_t> shape =
        shapeOf(isOperand ? op->getOperand(index) : Value(op->getResult(index - operandTerms)));
    TensorRule &tensor = isOperand ? rule.operands[index] : rule.results[index - operandTerms];
    if (term.size() != shape.size())
      return fail() << "in which \"" << term << "\" stands for a tensor of rank " << shape.size();
    for (auto [dim, letter] : llvm::enumerate(term)) {
      if (letter == '*')
        continue;
      if (!llvm::isAlpha(letter) || term.count(letter) > 1)
        return fail() << "in which \"" << term << "\" must be distinct letters";
      if (!letters.contains(letter))
        letters[letter] = rule.addFactor(
            shape[dim], outputs.contains(letter) ? Factor::Kind::Parallel : Factor::Kind::Reduced);
      tensor[dim] = letters[letter];
      if (int64_t size = rule.factors[tensor[dim].factor].size; size != shape[dim])
        return fail() << "in which '" << StringRef(&letter, 1) << "' has both size " << size
                      << " and size " << shape[dim];
    }
  }
  // A result without a factor that another has would differ between devices that it calls replicas.
  for (StringRef term : ArrayRef(terms).drop_front(operandTerms))
    for (char letter : outputs)
      if (llvm::isAlpha(letter) && !term.contains(letter))
        return fail() << "in which only some results have '" << StringRef(&letter, 1) << "'";
  return rule;
}

DimRule ShardingRule::addFactor(int64_t size, Factor::Kind kind, Reduction reduction) {
  factors.push_back({size, kind, reduction});
  return {static_cast<int>(factors.size()) - 1};
}

void ShardingRule::commuteWithAll() {
  for (Reduction reduction : {Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min})
    commutations.push_back({reduction, llvm::to_vector<2>(llvm::seq<unsigned>(operands.size()))});
}

} // namespace meshfuse
