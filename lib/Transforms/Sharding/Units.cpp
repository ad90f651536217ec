// Dimensions that must be cut alike form a link. A link's unit is the least common multiple of its
// members' units, and raises them in turn. Units only grow, and divide their sizes, so this ends.

#include "Sharding/Units.h"

#include "PassSupport.h"

#include <numeric>

using namespace mlir;

namespace meshfuse {
namespace {

class UnitSolver {
public:
  UnitSolver(ModuleOp module, MeshTable &meshes, const DenseSet<Value> &open)
      : symbols(module), meshes(meshes), open(open) {}

  void linkFunction(func::FuncOp function) {
    for (Operation &op : function.getOps()) {
      if (auto ruled = dyn_cast<ShardingRuleOpInterface>(op))
        linkFactors(ruled);
      else if (auto reshard = dyn_cast<ReshardOp>(op))
        linkTensors(reshard.getInput(), reshard.getResult());
      else if (auto call = dyn_cast<CallOp>(op))
        linkCall(call);
    }
    for (BlockArgument argument : function.getArguments())
      if (std::optional<unsigned> result = getAliasedResult(function, argument.getArgNumber()))
        linkTensors(argument, getReturn(function)->getOperand(*result));
  }

  void solve() {
    auto pending = llvm::to_vector(llvm::seq(links.size()));
    while (!pending.empty()) {
      const Link &link = links[pending.pop_back_val()];
      int64_t steps = 1;
      for (const Member &member : link)
        steps = std::lcm(steps, std::lcm(dims[member.dim].unit, member.scale) / member.scale);
      for (const Member &member : link) {
        DimState &dim = dims[member.dim];
        if (open.contains(member.dim.first) && dim.unit != steps * member.scale) {
          dim.unit = steps * member.scale;
          pending.append(dim.links);
        }
      }
    }
  }

  void apply() {
    for (auto &[dim, state] : dims) {
      auto [value, index] = dim;
      if (state.unit == 1 || !open.contains(value))
        continue;
      Sharding sharding = meshes.getLayout(value).sharding;
      sharding.dims[index].unit = state.unit;
      // An even split is the same in any unit, and reads best without one.
      if (!sharding.dims[index].isEven(shapeOf(value)[index], sharding.mesh))
        value.setType(meshes.getType(value.getType(), sharding));
    }
  }

private:
  using Dim = std::pair<Value, unsigned>;
  struct Member {
    Dim dim;
    int64_t scale = 1;
  };
  using Link = SmallVector<Member, 3>;
  struct DimState {
    int64_t unit = 1;
    SmallVector<size_t, 2> links;
  };

  const Sharding &getSharding(Dim dim) { return meshes.getLayout(dim.first).sharding; }
  const Split &getSplit(Dim dim) { return getSharding(dim).dims[dim.second]; }

  /// Links those of `members` that are split by the same axes. The others get resharded anyway.
  void link(Link members) {
    llvm::erase_if(members, [&](const Member &member) {
      return getSplit(member.dim).axes.empty() || shapeOf(member.dim.first)[member.dim.second] == 0;
    });
    while (!members.empty()) {
      Dim first = members.front().dim;
      auto *rest = std::stable_partition(members.begin(), members.end(), [&](const Member &member) {
        return getSharding(member.dim).mesh == getSharding(first).mesh &&
               getSplit(member.dim).axes == getSplit(first).axes;
      });
      for (const Member &member : links.emplace_back(members.begin(), rest))
        dims.try_emplace(member.dim, DimState{getSplit(member.dim).unit})
            .first->second.links.push_back(links.size() - 1);
      members.erase(members.begin(), rest);
    }
  }

  void linkTensors(Value a, Value b) {
    for (unsigned dim : llvm::seq<unsigned>(shapeOf(a).size()))
      link({{{a, dim}}, {{b, dim}}});
  }

  void linkFactors(ShardingRuleOpInterface op) {
    ShardingRule rule = op.getShardingRule();
    SmallVector<Link> byFactor(rule.factors.size());
    auto collect = [&](ValueRange values, ArrayRef<TensorRule> tensors) {
      for (auto [value, tensor] : llvm::zip_equal(values, tensors))
        for (auto [index, dim] : llvm::enumerate(tensor))
          if (!dim.isWhole())
            byFactor[dim.factor].push_back({{value, static_cast<unsigned>(index)}, dim.scale});
    };
    collect(op->getOperands(), rule.operands);
    collect(op->getResults(), rule.results);
    for (auto [factor, members] : llvm::zip_equal(rule.factors, byFactor)) {
      // An op that keeps its shape, such as a scan, moves no element to another shard.
      if (factor.kind != Factor::Kind::Exchanged ||
          llvm::all_of(members, [&](const Member &member) {
            return shapeOf(member.dim.first)[member.dim.second] == factor.size;
          }))
        link(members);
    }
  }

  void linkCall(CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    for (auto [input, argument] : llvm::zip_equal(call.getInputs(), callee.getArguments()))
      linkTensors(input, argument);
    for (auto [output, returned] :
         llvm::zip_equal(call.getOutputs(), getReturn(callee)->getOperands()))
      linkTensors(output, returned);
  }

  SymbolTable symbols;
  MeshTable &meshes;
  const DenseSet<Value> &open;
  std::vector<Link> links;
  DenseMap<Dim, DimState> dims;
};

} // namespace

void propagateUnits(ModuleOp module, MeshTable &meshes, const DenseSet<Value> &open) {
  UnitSolver solver(module, meshes, open);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    solver.linkFunction(function);
  solver.solve();
  solver.apply();
}

} // namespace meshfuse
