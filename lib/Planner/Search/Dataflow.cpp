// One walk through @main and its callees, which follows a single imagined axis through the ops'
// sharding rules. What it finds only orders the search, so it may be rough.

#include "Search/Dataflow.h"

#include "Plans/OpSizes.h"
#include "Transforms/PassSupport.h"

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse::planner {
namespace {

/// Calls beyond these are not entered: nested ones can stand for very many ops.
constexpr size_t kMostOps = 1 << 20;
constexpr int kDeepestCall = 64;
constexpr int kNone = -1;

struct Flow {
  /// Whether it depends on an input or on state.
  bool varies = false;
  /// The dimension that the axis splits.
  int split = kNone;
  /// Whether it has met a sum along the axis. All devices then hold all of it, so a norm ends a
  /// split, and the next product begins a pair.
  bool isSummed = false;
  std::optional<int64_t> stage;
  /// The argument that it is; or, unless it varies, the largest weight that it is made from.
  std::optional<size_t> tensor;
  /// For each of its dimensions, the one of that weight.
  SmallVector<int, 4> tensorDims;
};

int findDim(const TensorRule &dims, int factor) {
  const auto *found = llvm::find_if(dims, [&](DimRule dim) { return dim.factor == factor; });
  return factor == kNone || found == dims.end() ? kNone : static_cast<int>(found - dims.begin());
}

/// An op without a rule is taken to keep the dimensions of operands that have its result's rank.
ShardingRule getRule(Operation *op) {
  if (auto ruled = dyn_cast<ShardingRuleOpInterface>(op))
    return ruled.getShardingRule();
  return ShardingRule::elementwise(op);
}

class Walk {
public:
  Walk(ModuleOp module, const ModelOutline &outline,
       const std::vector<std::optional<AxisNames>> &given, Dataflow &found)
      : symbols(module), outline(outline), given(given), found(found) {}

  void run() {
    found.tensors.resize(outline.tensors.size());
    found.layers.resize(std::max<size_t>(outline.layers.size(), 1));
    SmallVector<Flow> arguments;
    for (auto [index, tensor] : llvm::enumerate(outline.tensors)) {
      Flow &flow = arguments.emplace_back();
      flow.varies = tensor.kind != ModelTensor::Kind::Weight;
      flow.tensor = index;
      llvm::append_range(flow.tensorDims, llvm::seq(static_cast<int>(tensor.shape.size())));
      if (given[index])
        for (auto [dim, axes] : llvm::enumerate(*given[index]))
          if (!axes.empty() && dim < tensor.shape.size())
            found.tensors[index].pairedDim = dim;
    }
    visit(symbols.lookup<func::FuncOp>(kMainName), arguments, std::nullopt, 0);
    splitLargeTables();
    for (size_t next = 1; next < found.layers.size(); ++next)
      if (found.layers[next].inputBytes == 0)
        found.layers[next].inputBytes = found.layers[next - 1].inputBytes;
  }

private:
  SmallVector<Flow> visit(func::FuncOp function, ArrayRef<Flow> arguments,
                          std::optional<int64_t> stageOfCall, int depth) {
    DenseMap<Value, Flow> flows;
    for (auto [argument, flow] : llvm::zip_equal(function.getArguments(), arguments))
      flows[argument] = flow;
    auto getOperands = [&](Operation *op) {
      return llvm::map_to_vector(op->getOperands(), [&](Value value) { return flows[value]; });
    };
    for (Operation &op : function.front().without_terminator()) {
      SmallVector<Flow> operands = getOperands(&op);
      std::optional<int64_t> stage = stageOfCall;
      for (const Flow &operand : operands)
        stage = std::max(stage, operand.stage);
      if (auto tag = op.getAttrOfType<IntegerAttr>(attr::kStage))
        stage = tag.getInt();
      noteReads(operands, stage);
      SmallVector<Flow> results = visit(&op, operands, stage, depth);
      for (auto [result, flow] : llvm::zip_equal(op.getResults(), results))
        (flows[result] = flow).stage = stage;
    }
    return getOperands(getReturn(function));
  }

  SmallVector<Flow> visit(Operation *op, ArrayRef<Flow> operands, std::optional<int64_t> stage,
                          int depth) {
    ++ops;
    if (!isa<CallOp, func::CallOp>(op)) {
      found.callsProducts |= depth > 0 && isa<EinsumOp>(op);
      SmallVector<Flow> results(op->getNumResults());
      if (!results.empty())
        results[0] = follow(op, operands);
      return results;
    }
    if (ops > kMostOps || depth == kDeepestCall)
      return SmallVector<Flow>(op->getNumResults());
    auto callee = op->getAttrOfType<FlatSymbolRefAttr>("callee");
    return visit(symbols.lookup<func::FuncOp>(callee.getAttr()), operands, stage, depth + 1);
  }

  void noteReads(ArrayRef<Flow> operands, std::optional<int64_t> stage) {
    // A weight's own ops, such as a transpose, may stand anywhere before its layer.
    if (llvm::none_of(operands, [](const Flow &flow) { return flow.varies; }))
      return;
    for (const Flow &operand : operands)
      if (operand.tensor && outline.tensors[*operand.tensor].kind != ModelTensor::Kind::Input)
        layer = std::max(layer, outline.tensors[*operand.tensor].layer);
    for (const Flow &operand : operands)
      if (TensorFlow *tensor = operand.tensor ? &found.tensors[*operand.tensor] : nullptr;
          tensor && !tensor->firstOp) {
        tensor->firstOp = ops;
        tensor->layer = layer;
        tensor->stage = stage;
      }
  }

  Flow follow(Operation *op, ArrayRef<Flow> operands) {
    ShardingRule rule = getRule(op);
    if (llvm::none_of(operands, [](const Flow &flow) { return flow.varies; }))
      return followWeight(rule, operands);

    int factor = kNone;
    bool isSummed = false;
    for (auto [operand, dims] : llvm::zip_equal(operands, rule.operands)) {
      isSummed |= operand.isSummed;
      if (factor == kNone && operand.split != kNone)
        factor = dims[operand.split].factor;
    }
    double flops = countProductFlops(op);
    if (isa<EinsumOp, AttentionOp>(op))
      isSummed = false;
    const auto *matrix =
        llvm::find_if(operands, [](const Flow &flow) { return flow.tensor && !flow.varies; });
    if (isa<EinsumOp>(op) && matrix != operands.end()) {
      size_t index = matrix - operands.begin();
      factor = pair(*matrix, rule, index, factor);
      found.layers[layer].matrixFlops[*matrix->tensor] += std::exchange(flops, 0);
      found.productType = elementTypeOf(op->getOperand(index));
      if (found.layers[layer].inputBytes == 0)
        found.layers[layer].inputBytes = countBytes(op->getOperand(1 - index));
    } else if (auto lookup = dyn_cast<GatherOp>(op); lookup && matrix == operands.begin()) {
      found.tensors[*matrix->tensor].isMatrix = true;
      tables[*matrix->tensor] = matrix->tensorDims[lookup.getDim()];
    }

    Flow result;
    result.varies = true;
    bool sums = factor != kNone && rule.factors[factor].kind == Factor::Kind::Reduced;
    result.isSummed = isSummed || sums;
    result.split = isSummed ? kNone : findDim(rule.results[0], factor);
    if (result.split != kNone && flops > 0)
      found.parts = std::clamp<int64_t>(rule.factors[factor].size, 1, found.parts);
    count(op, flops, result.split != kNone, sums);
    // A norm or a softmax reduces two values, and its backward pass needs about one.
    if (isa<ReduceOp>(op))
      (factor == kNone ? found.layers[layer].wholeBytes : found.layers[layer].splitBytes) +=
          countBytes(op->getOperand(0)) / 2;
    return result;
  }

  Flow followWeight(const ShardingRule &rule, ArrayRef<Flow> operands) const {
    Flow result;
    for (auto [operand, dims] : llvm::zip_equal(operands, rule.operands)) {
      if (!operand.tensor || (result.tensor && getBytes(outline.tensors[*result.tensor]) >=
                                                   getBytes(outline.tensors[*operand.tensor])))
        continue;
      result.tensor = operand.tensor;
      result.tensorDims.clear();
      for (DimRule dim : rule.results[0]) {
        int source = findDim(dims, dim.factor);
        result.tensorDims.push_back(source == kNone ? kNone : operand.tensorDims[source]);
      }
    }
    return result;
  }

  /// The factor at which a product is split, given the one at which its other operand is.
  int pair(const Flow &matrix, const ShardingRule &rule, size_t index, int factor) {
    TensorFlow &tensor = found.tensors[*matrix.tensor];
    tensor.isMatrix = true;
    const TensorRule &dims = rule.operands[index];
    auto choose = [&](auto isWanted) {
      for (auto [dim, source] : llvm::zip_equal(dims, matrix.tensorDims))
        if (!dim.isWhole() && source != kNone && isWanted(dim.factor, source)) {
          tensor.pairedDim = source;
          return dim.factor;
        }
      return kNone;
    };
    if (tensor.pairedDim || given[*matrix.tensor])
      return choose([&](int, size_t source) { return source == tensor.pairedDim; });
    if (choose([&](int other, int) { return other == factor; }) != kNone)
      return factor;
    return choose([&](int other, int) {
      return rule.factors[other].kind == Factor::Kind::Parallel && rule.factors[other].size > 1;
    });
  }

  void count(Operation *op, double flops, bool isSplit, bool sums) {
    LayerFlow &sizes = found.layers[layer];
    double bytes = countBytes(op->getResult(0));
    sizes.otherFlops += flops;
    if (sums) {
      sizes.reducedBytes += bytes;
      ++sizes.reductions;
    }
    FusionKind kind = getFusionKind(op).value_or(FusionKind::CostlyElementwise);
    if (kind != FusionKind::View && kind != FusionKind::Indexing &&
        kind != FusionKind::Elementwise) {
      (isSplit ? sizes.splitBytes : sizes.wholeBytes) += bytes;
      ++sizes.kernels;
    }
  }

  /// Splitting a table costs a reduction and saves no product, so it pays only for large ones.
  void splitLargeTables() {
    double largest = 0;
    for (auto [index, tensor] : llvm::enumerate(found.tensors))
      if (tensor.isMatrix && !tables.contains(index))
        largest = std::max(largest, getBytes(outline.tensors[index]));
    for (auto [index, dim] : tables)
      if (!found.tensors[index].pairedDim && !given[index] && dim != kNone &&
          getBytes(outline.tensors[index]) > 2 * largest)
        found.tensors[index].pairedDim = dim;
  }

  SymbolTable symbols;
  const ModelOutline &outline;
  const std::vector<std::optional<AxisNames>> &given;
  Dataflow &found;
  /// The weights that lookups read, each with the dimension of its rows.
  std::map<size_t, int> tables;
  size_t ops = 0;
  size_t layer = 0;
};

void readSettings(ModuleOp module, const TrainingSettings &training,
                  const PipelineSettings &pipeline, Dataflow &found) {
  auto says = [&](StringRef attribute, StringRef key) {
    auto settings = module->getAttrOfType<DictionaryAttr>(attribute);
    return settings && settings.contains(key);
  };
  if (says(attr::kPipeline, "microbatches"))
    found.pins.microbatches = pipeline.microbatches;
  if (says(attr::kPipeline, "schedule"))
    found.pins.schedule = pipeline.schedule;
  if (says(attr::kPipeline, "recompute"))
    found.pins.recompute.emplace(pipeline.recompute.begin(), pipeline.recompute.end());
  if (says(attr::kPipeline, "recompute_calls"))
    found.pins.recomputeCalls = pipeline.recomputeCalls;
  if (says(attr::kTraining, "zero"))
    found.pins.zero = training.zero;

  found.dataAxis = training.dataAxis;
  if (training.program != TrainingSettings::Program::Gradients)
    found.moments =
        training.optimizer == TrainingSettings::Optimizer::AdamW ? 2 : training.momentum != 0;
}

} // namespace

Expected<Dataflow> readDataflow(const Model &model, const ModelOutline &outline,
                                const std::vector<std::optional<AxisNames>> &given) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  MF_ASSIGN(auto module, parseProgram(model.source, model.name, context));
  Dataflow found;
  // The parser has verified the settings.
  readSettings(*module, getTrainingSettings(*module).value_or(TrainingSettings()),
               getPipelineSettings(*module).value_or(PipelineSettings()), found);
  Walk(*module, outline, given, found).run();
  return found;
}

} // namespace meshfuse::planner
