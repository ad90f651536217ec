// Every op holds one assignment. A value costs a reshard for each distinct sharding that its users
// demand of it. Sweeps go forwards and backwards; in them an op takes the assignment that is
// cheapest given its neighbours, and gives it up only for a cheaper one. So shardings spread from
// the given ones, conflicts are settled by bytes, and the total falls until nothing changes.
//
// An op of a stage chooses only on that stage's mesh, to which the shardings around it are carried.

#include "Sharding/AxisSolver.h"

#include "PassSupport.h"
#include "Sharding/ReshardCost.h"
#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse {
namespace {

/// Real programs settle in two or three. Stopping early costs bytes, never correctness.
constexpr unsigned kMaxRounds = 32;

Sharding withoutPartial(const Sharding &sharding) { return withPartialAxes(sharding, {}); }

struct ValueState {
  struct Demand {
    const Sharding *sharding = nullptr;
    unsigned count = 0;
  };

  /// The sharding that the program or the boundary gives it, whatever its op produces.
  const Sharding *given = nullptr;
  const Sharding *produced = nullptr;
  SmallVector<Demand, 1> demands;
  unsigned undecidedUses = 0;
  /// It is returned with a sharding of its own choice, which must not be partial.
  bool escapes = false;
  /// It comes from nothing, for one user, so it can have any sharding at no cost.
  bool isElastic = false;

  /// What its users find; null if that is open.
  const Sharding *getAvailable() const { return given || isElastic ? given : produced; }

  Demand *find(const Sharding *sharding) {
    auto *found =
        llvm::find_if(demands, [&](Demand &demand) { return demand.sharding == sharding; });
    return found == demands.end() ? nullptr : found;
  }

  void addDemand(const Sharding *sharding) {
    --undecidedUses;
    if (Demand *known = find(sharding))
      ++known->count;
    else
      demands.push_back({sharding, 1});
  }

  void removeDemand(const Sharding *sharding) {
    ++undecidedUses;
    if (Demand *known = find(sharding); --known->count == 0)
      demands.erase(known);
  }
};

struct OpState {
  Operation *op = nullptr;
  /// As `ChoiceTable::findTwin` gives it.
  Operation *twin = nullptr;
  /// The mesh of its stage, if it has one.
  const Mesh *mesh = nullptr;
  std::optional<Choice> choice;
  /// Whether a neighbour has changed since it chose.
  bool isStale = true;
};

class FunctionSolver {
public:
  FunctionSolver(AxisSolver &program, MeshTable &meshes, const StageMeshes &stages,
                 ChoiceTable &table, Solution &solution)
      : program(program), meshes(meshes), stages(stages), table(table), solution(solution),
        function(solution.function) {}

  void run() {
    seed();
    settle();
    // Whatever no sharding has reached is replicated, beside the rest of the function.
    solution.isGuided = home.has_value();
    fallback = home.value_or(meshes.getMeshes().front().second);
    for (OpState &state : ops)
      state.isStale |= !state.choice;
    settle();
    record();
  }

private:
  const Sharding *getReplicated(const Mesh &mesh, Value value) {
    return table.intern(Sharding::replicated(mesh, shapeOf(value).size()));
  }

  /// `sharding` as an op that is bound to `mesh` sees it. Either may be null.
  const Sharding *carry(const Sharding *sharding, const Mesh *mesh) {
    return sharding && mesh && sharding->mesh != *mesh ? table.intern(carryTo(*sharding, *mesh))
                                                       : sharding;
  }

  const Mesh *findStageMesh(Operation *op) const {
    return solution.boundary.mesh ? solution.boundary.mesh : stages.findMesh(op);
  }

  /// The mesh of the first stage that uses `argument`, if any does.
  const Mesh *findStageMesh(BlockArgument argument) const {
    if (solution.boundary.mesh || stages.size() == 0 || argument.use_empty())
      return solution.boundary.mesh;
    auto getRank = [](Operation *user) { return getStage(user->getLoc()).value_or(INT64_MAX); };
    return stages.findMesh(*llvm::min_element(
        argument.getUsers(), [&](Operation *a, Operation *b) { return getRank(a) < getRank(b); }));
  }

  const Sharding *getGiven(Type type, const Sharding *otherwise = nullptr) {
    ShardingAttr attr = getShardingAttr(type);
    const Sharding *given = attr ? table.intern(meshes.getSharding(attr)) : otherwise;
    if (given && !home)
      home = given->mesh;
    return given;
  }

  void seed() {
    auto add = [&](Value value, const Sharding *given) {
      values[value] = {.given = given, .undecidedUses = value.getNumUses()};
    };
    for (auto [argument, offered] :
         llvm::zip_equal(function.getArguments(), solution.boundary.arguments))
      add(argument, getGiven(argument.getType(), offered));
    for (Operation *op : listOps(function)) {
      positions[op] = ops.size();
      ops.push_back({op, table.findTwin(op), findStageMesh(op)});
      for (Value result : op->getResults()) {
        add(result, getGiven(result.getType()));
        values[result].isElastic = op->getNumOperands() == 0 && isa<FusibleOpInterface>(op);
      }
    }
    for (auto [value, type, wanted] :
         llvm::zip_equal(getReturn(function)->getOperands(), function.getResultTypes(),
                         solution.boundary.results)) {
      ValueState &state = values[value];
      resultShardings.push_back(getGiven(type, wanted));
      if (resultShardings.back()) {
        state.addDemand(resultShardings.back());
      } else {
        --state.undecidedUses;
        state.escapes = true;
      }
    }
  }

  void settle() {
    for (unsigned round = 0; round < kMaxRounds; ++round) {
      bool changed = false;
      for (OpState &state : ops)
        changed |= visit(state);
      for (OpState &state : llvm::reverse(ops))
        changed |= visit(state);
      for (BlockArgument argument : function.getArguments())
        changed |= visit(argument);
      if (!changed)
        return;
    }
  }

  /// What it costs the users of `value` if it is produced with `sharding`.
  double priceResult(Value value, const Sharding &sharding) {
    ValueState &state = values[value];
    return state.given ? estimateReshard(value, sharding, *state.given)
                       : priceUses(value, sharding);
  }

  double priceUses(Value value, const Sharding &sharding) {
    ValueState &state = values[value];
    double cost = 0;
    for (const ValueState::Demand &demand : state.demands)
      cost += estimateReshard(value, sharding, *demand.sharding);
    if (!sharding.isPartial() || cost > 0)
      return cost;
    // Someone will have to reduce it. For a user that is yet to choose, that may be only the
    // reduce-scatter, which is half of an all-reduce.
    double share = state.escapes ? 1 : state.undecidedUses > 0 ? 0.5 : 0;
    return share * estimateReshard(value, sharding, withoutPartial(sharding));
  }

  /// What one more demand on `value` costs, if the users that are yet to choose share in it.
  double priceOperand(Value value, const Sharding *sharding) {
    ValueState &state = values[value];
    if (!state.getAvailable() || state.find(sharding))
      return 0;
    return estimateReshard(value, *state.getAvailable(), *sharding) / state.undecidedUses;
  }

  double price(Operation *op, const Choice &choice) {
    double cost = choice.ownCost;
    for (auto [operand, sharding] : llvm::zip_equal(op->getOperands(), choice.operands))
      cost += choice.operandWeight * priceOperand(operand, sharding);
    for (auto [result, sharding] : llvm::zip_equal(op->getResults(), choice.results))
      cost += priceResult(result, *sharding);
    return cost;
  }

  SmallVector<const Sharding *, 2> getWishes(Value result) {
    ValueState &state = values[result];
    if (state.given)
      return {state.given};
    return llvm::map_to_vector<2>(state.demands,
                                  [](const ValueState::Demand &demand) { return demand.sharding; });
  }

  ArrayRef<Choice> listByRule(Operation *op, ShardingRuleOpInterface twin, const Mesh *mesh) {
    SmallVector<Hint> hints;
    for (OpOperand &operand : op->getOpOperands())
      if (const Sharding *sharding = values[operand.get()].getAvailable())
        hints.push_back({sharding, operand.getOperandNumber(), /*isResult=*/false});
    for (OpResult result : op->getResults())
      for (const Sharding *sharding : getWishes(result))
        hints.push_back({sharding, result.getResultNumber(), /*isResult=*/true});
    if (hints.empty() && fallback)
      hints.push_back({getReplicated(*fallback, op->getResult(0)), 0, /*isResult=*/true});
    for (Hint &hint : hints)
      hint.sharding = carry(hint.sharding, mesh);
    return table.getChoices(twin, hints);
  }

  /// The callee with its operands as they are; with its results as they are wanted, too; and with
  /// replicated operands left to it, which tells their producers when a shard would do.
  SmallVector<Choice, 4> listForCall(CallOp call, const Mesh *mesh) {
    SmallVector<Choice, 4> choices;
    auto add = [&](const Boundary &boundary) {
      const Solution &callee = program.solve(call.getCallee(), boundary);
      if (callee.isGuided || (fallback && choices.empty()))
        choices.push_back({.operands = callee.arguments,
                           .results = callee.results,
                           .ownCost = callee.cost,
                           .callee = &callee});
    };
    Boundary boundary;
    boundary.mesh = mesh;
    for (Value input : call.getInputs())
      boundary.arguments.push_back(carry(values[input].getAvailable(), mesh));
    boundary.results.resize(call.getNumResults());
    add(boundary);

    bool isSatisfied = !choices.empty();
    for (auto [index, result, wanted] : llvm::enumerate(call.getOutputs(), boundary.results)) {
      if (auto wishes = getWishes(result); wishes.size() == 1)
        wanted = carry(wishes.front(), mesh);
      isSatisfied = isSatisfied && (!wanted || wanted == choices.front().results[index]);
    }
    if (!isSatisfied)
      add(boundary);

    for (auto [input, sharding] : llvm::zip_equal(call.getInputs(), boundary.arguments))
      if (sharding && !values[input].given && !input.getDefiningOp<CallOp>() &&
          sharding == getReplicated(sharding->mesh, input))
        sharding = nullptr;
    if (isSatisfied)
      llvm::fill(boundary.results, nullptr);
    add(boundary);
    return choices;
  }

  /// `made` holds those that the table does not.
  ArrayRef<Choice> listChoices(const OpState &state, SmallVectorImpl<Choice> &made) {
    if (auto ruled = dyn_cast<ShardingRuleOpInterface>(state.twin))
      return listByRule(state.op, ruled, state.mesh);
    if (auto call = dyn_cast<CallOp>(state.op))
      return made = listForCall(call, state.mesh);
    // A reshard asks of its operand just what it gives.
    const Sharding *given = getWishes(state.op->getResult(0)).front();
    return made.emplace_back(Choice{{given}, {given}});
  }

  void markStale(Operation *op) {
    if (auto found = positions.find(op); found != positions.end())
      ops[found->second].isStale = true;
  }

  /// Returns whether the op changed its choice.
  bool visit(OpState &state) {
    Operation *op = state.op;
    if (!std::exchange(state.isStale, false))
      return false;
    if (state.choice)
      for (auto [operand, sharding] : llvm::zip_equal(op->getOperands(), state.choice->operands))
        values[operand].removeDemand(sharding);

    bool changed = false;
    double best = state.choice ? price(op, *state.choice) : INFINITY;
    SmallVector<Choice, 4> made;
    for (const Choice &choice : listChoices(state, made)) {
      if (double cost = price(op, choice); isCheaper(cost, best) || !state.choice) {
        best = cost;
        state.choice = choice;
        changed = true;
      }
    }
    if (!state.choice)
      return false;

    for (auto [operand, sharding] : llvm::zip_equal(op->getOperands(), state.choice->operands)) {
      values[operand].addDemand(sharding);
      // It counted on users that are yet to choose, and must see whether they share after all.
      state.isStale |= changed && values[operand].undecidedUses > 0;
      if (changed)
        markStale(operand.getDefiningOp());
    }
    for (auto [result, sharding] : llvm::zip_equal(op->getResults(), state.choice->results)) {
      produce(result, sharding);
      if (!home)
        home = sharding->mesh;
    }
    return changed;
  }

  /// An argument that is left open takes one of the shardings that its users demand.
  bool visit(BlockArgument argument) {
    ValueState &state = values[argument];
    if (state.given)
      return false;
    SmallVector<const Sharding *> candidates;
    if (state.produced)
      candidates.push_back(state.produced);
    for (const ValueState::Demand &demand : state.demands)
      candidates.append({table.intern(withoutPartial(*demand.sharding)),
                         getReplicated(demand.sharding->mesh, argument)});
    if (candidates.empty() && fallback)
      candidates.push_back(getReplicated(*fallback, argument));

    const Sharding *chosen = nullptr;
    const Mesh *mesh = findStageMesh(argument);
    double best = INFINITY;
    for (const Sharding *suggested : candidates) {
      const Sharding *candidate = carry(suggested, mesh);
      double cost = priceUses(argument, *candidate) + estimateWork(argument, *candidate);
      if (!chosen || isCheaper(cost, best))
        std::tie(chosen, best) = std::pair(candidate, cost);
    }
    return chosen && produce(argument, chosen);
  }

  bool produce(Value value, const Sharding *sharding) {
    if (std::exchange(values[value].produced, sharding) == sharding)
      return false;
    for (Operation *user : value.getUsers())
      markStale(user);
    return true;
  }

  /// By more than rounding, which could otherwise make two equal choices alternate.
  static bool isCheaper(double cost, double best) { return cost < best * (1 - 1e-12); }

  const Sharding *recordValue(Value value) {
    ValueState &state = values[value];
    const Sharding *sharding = state.given ? state.given : state.produced;
    if (state.given && state.produced)
      solution.cost += estimateReshard(value, *state.produced, *sharding);
    solution.cost += priceUses(value, *sharding);
    return solution.values[value] = sharding;
  }

  /// With the fallback, every op has made a choice, and every value has a sharding.
  void record() {
    for (BlockArgument argument : function.getArguments()) {
      solution.arguments.push_back(recordValue(argument));
      solution.cost += estimateWork(argument, *solution.arguments.back());
    }
    for (const OpState &state : ops) {
      llvm::for_each(state.op->getResults(), [&](Value result) { recordValue(result); });
      if (state.choice) {
        solution.cost += state.choice->ownCost;
        if (state.choice->callee)
          solution.callees[state.op] = state.choice->callee;
      }
    }
    for (auto [value, given] : llvm::zip_equal(getReturn(function)->getOperands(), resultShardings))
      solution.results.push_back(given ? given
                                       : table.intern(withoutPartial(*solution.values[value])));
  }

  AxisSolver &program;
  MeshTable &meshes;
  const StageMeshes &stages;
  ChoiceTable &table;
  Solution &solution;
  func::FuncOp function;

  /// These three are filled by `seed`, so references into them stay valid.
  DenseMap<Value, ValueState> values;
  std::vector<OpState> ops;
  DenseMap<Operation *, size_t> positions;
  SmallVector<const Sharding *> resultShardings;
  /// The first mesh that the function is seen to use.
  std::optional<Mesh> home;
  /// Once set, ops without any hint are replicated here.
  std::optional<Mesh> fallback;
};

} // namespace

const Solution &AxisSolver::solve(StringRef name, const Boundary &boundary) {
  auto function = symbols.lookup<func::FuncOp>(name);
  for (const std::unique_ptr<Solution> &known : solutions[function])
    if (known->boundary == boundary)
      return *known;
  auto solution = std::make_unique<Solution>();
  solution->function = function;
  solution->boundary = boundary;
  FunctionSolver(*this, meshes, stages, table, *solution).run();
  return *solutions[function].emplace_back(std::move(solution));
}

} // namespace meshfuse
