// Ops are visited last to first, so an op's users are placed before it is. It joins the earliest
// group that uses it if that group can compute it without repeating real work, and otherwise
// becomes the root of a new group. A group runs where its root stood, and an op that others need
// too joins only a group that runs before them all. So the order stays topological: no cycles.

#include "Fusion/Grouping.h"

#include "Fusion/Repetition.h"
#include "Fusion/Spaces.h"
#include "PassSupport.h"
#include "Program/Panels.h"
#include "Views.h"

#include <deque>

using namespace mlir;
using namespace meshfuse::fusion;

namespace meshfuse {
namespace {

/// Beyond this a kernel compiles slowly and runs out of registers.
constexpr size_t kMaxOps = 192;
/// Index arithmetic may join a full group, up to this.
constexpr size_t kMaxOpsWithIndexing = 256;

/// The product that `op` adds a bias to, along its last dimension.
EinsumOp matchBiasedProduct(Operation *op) {
  auto add = dyn_cast_if_present<AddOp>(op);
  for (unsigned side = 0; add && side < 2; ++side) {
    auto product = add.getOperand(side).getDefiningOp<EinsumOp>();
    auto bias = add.getOperand(1 - side).getDefiningOp<BroadcastOp>();
    if (product && bias && product->hasOneUse() && isFloat(elementTypeOf(product)) &&
        elementTypeOf(product) != ElementType::F64 &&
        bias.getDims() == ArrayRef(bias.getType().getRank() - 1) &&
        shapeOf(bias.getInput()).back() == shapeOf(bias).back())
      return product;
  }
  return {};
}

class Grouper {
public:
  Grouper(MeshTable &meshes, Epilogues epilogues) : spaces(meshes), epilogues(epilogues) {}

  std::vector<Group> run(func::FuncOp function) {
    SmallVector<Operation *> ops = listOps(function);
    repeatable = findRepeatableOps(function);
    for (BlockArgument argument : function.getArguments())
      if (std::optional<unsigned> result = getAliasedResult(function, argument.getArgNumber()))
        oldStates[skipViews(getReturn(function)->getOperand(*result))] = argument;
    position = ops.size();
    keepOutside(getReturn(function));
    for (Operation *op : llvm::reverse(ops)) {
      --position;
      place(op);
    }

    std::vector<Group> result;
    for (OpenGroup &group : llvm::reverse(groups)) {
      std::ranges::reverse(group.ops);
      std::ranges::reverse(group.results);
      result.push_back(std::move(group));
    }
    return result;
  }

private:
  void place(Operation *op) {
    std::optional<FusionKind> kind = getFusionKind(op);
    if (!kind) {
      loadAllFromMemory(op->getResults());
      return keepOutside(op);
    }
    if (absorbed.contains(op))
      return;
    if (kind == FusionKind::Alone)
      return placeAlone(op);
    Uses users = std::move(uses[op->getResult(0)]);
    uses.erase(op->getResult(0));
    if (kind != FusionKind::View && wouldReadAfterUpdate(op, users))
      users.addLoad(position);
    if (kind == FusionKind::Scatter)
      recordUpdate(skipViews(op->getOperand(0)));
    if (kind == FusionKind::View || kind == FusionKind::Indexing ||
        (repeatable.contains(op) && shouldRepeat(users)))
      return placeIndexing(op, users);
    if (startEpilogue(op))
      return users.loadFromMemory();
    if (!joinEarliestUser(op, users)) {
      users.loadFromMemory();
      startGroup(op);
    }
  }

  /// Its kernel has no loops to share, so the maps of any further results mean nothing.
  void placeAlone(Operation *op) {
    loadAllFromMemory(op->getResults());
    startGroup(op);
    // A group is filled last to first.
    auto &results = groups.back().results;
    for (Value result : op->getResults().drop_front())
      results.insert(results.begin(), {result, SpaceMap(shapeOf(result).size(), -1)});
  }

  /// Readers repeat index arithmetic, so only other values are at stake in an update.
  void recordUpdate(Value updated) {
    if (getFusionKind(updated.getDefiningOp()) != FusionKind::Indexing)
      updates[updated] = position;
  }

  /// Whether a user's group runs no earlier than a scatter into what `op` reads. With `op` in that
  /// group, the scatter could not work in place, and would copy a whole cache to change one row.
  bool wouldReadAfterUpdate(Operation *op, const Uses &users) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      auto update = updates.find(skipViews(operand));
      return update != updates.end() && llvm::any_of(users.byGroup, [&](const auto &entry) {
               return entry.first->position >= update->second;
             });
    });
  }

  /// Whether repeating a value for its users keeps it out of memory.
  static bool shouldRepeat(const Uses &users) {
    return !users.firstLoad && llvm::all_of(users.byGroup, [](const auto &entry) {
      return entry.first->ops.size() < kMaxOps;
    });
  }

  static size_t countConcatInputs(Operation *op) {
    return isa<ConcatOp>(op) ? op->getNumOperands() : 0;
  }

  void keepOutside(Operation *op) {
    for (Value operand : op->getOperands())
      addLoad(operand, position);
  }

  /// Only a value that could be fused needs to know.
  void addLoad(Value value, size_t at) {
    if (isa_and_present<FusibleOpInterface>(value.getDefiningOp()))
      uses[value].addLoad(at);
  }

  void loadAllFromMemory(ValueRange values) {
    for (Value value : values)
      if (auto found = uses.find(value); found != uses.end())
        found->second.loadFromMemory();
  }

  /// Every group repeats index arithmetic, unless its result is in memory anyway and no larger.
  void placeIndexing(Operation *op, Uses &users) {
    bool isStored = users.firstLoad || llvm::any_of(users.byGroup, [](const auto &entry) {
                      return entry.first->ops.size() >= kMaxOpsWithIndexing;
                    });
    bool expands = op->getNumOperands() == 0 || elementCount(shapeOf(op->getOperand(0))) <
                                                    elementCount(shapeOf(op->getResult(0)));
    for (auto &[group, fusible] : users.byGroup) {
      if (isStored && (!expands || group->ops.size() >= kMaxOpsWithIndexing)) {
        group->loaded.insert_range(llvm::map_range(fusible, [](auto &use) { return use.operand; }));
        continue;
      }
      group->ops.push_back(op);
      SmallVector<Access, 2> seen;
      for (const Uses::Fusible &use : fusible)
        if (!llvm::is_contained(seen, use.access))
          recordOperands(*group, op, seen.emplace_back(use.access));
    }
    if (isStored && getFusionKind(op) == FusionKind::View)
      keepOutside(op);
    else if (isStored)
      startGroup(op);
  }

  /// A group whose space is the shape of `root`.
  OpenGroup &createGroup(Operation *root) {
    OpenGroup &group = groups.emplace_back();
    Value result = root->getResult(0);
    group.position = position;
    group.rootKind = getFusionKind(root).value_or(FusionKind::Alone);
    group.ops.push_back(root);
    group.results.emplace_back(result, spaces.spanSpace(group, result));
    return group;
  }

  void startGroup(Operation *root) {
    OpenGroup &group = createGroup(root);
    Access access{.map = group.results.front().second};
    if (group.rootKind == FusionKind::Reduce || group.rootKind == FusionKind::Product)
      group.addInnerDims(spaces.getReducedDims(root));
    if (auto scan = dyn_cast<ScanOp>(root)) {
      if (access.map[scan.getDim()] < 0)
        group.addInnerDims(SpaceDim{1, {}});
      else
        group.inner.push_back(access.map[scan.getDim()]);
    }
    recordOperands(group, root, access);
  }

  /// Starts a group for a product, its bias and perhaps a GELU, if `op` is the last of those.
  bool startEpilogue(Operation *op) {
    bool isActivation = isa<GeluTanhOp>(op) && op->getOperand(0).hasOneUse();
    Operation *add = isActivation ? op->getOperand(0).getDefiningOp() : op;
    EinsumOp product = epilogues.library ? matchBiasedProduct(add) : EinsumOp();
    if (!product)
      return false;
    OpenGroup &group = createGroup(op);
    group.addInnerDims(spaces.getReducedDims(product));
    Operation *bias = add->getOperand(add->getOperand(0) == product ? 1 : 0).getDefiningOp();
    if (isActivation)
      group.ops.push_back(add);
    group.ops.append({product, bias});
    absorbed.insert_range(ArrayRef(group.ops).drop_back());
    for (Operation *member : {product.getOperation(), bias})
      for (OpOperand &operand : member->getOpOperands())
        load(group, operand);
    return true;
  }

  void load(OpenGroup &group, OpOperand &operand) {
    group.loaded.insert(&operand);
    addLoad(operand.get(), group.position);
  }

  /// A product reads memory, where a packed weight is one address away.
  void loadFactor(OpenGroup &group, OpOperand &operand) {
    SmallVector<Operation *> unpacking = matchUnpacking(operand.get());
    if (!epilogues.elementwise || unpacking.empty())
      return load(group, operand);
    group.ops.append(unpacking);
    absorbed.insert_range(unpacking);
    load(group, unpacking.back()->getOpOperand(0));
  }

  /// Tells the producers of the operands of `op` where `group` needs them.
  void recordOperands(OpenGroup &group, Operation *op, const Access &access) {
    std::optional<FusionKind> kind = getFusionKind(op);
    auto ruled = dyn_cast<ShardingRuleOpInterface>(op);
    ShardingRule rule = ruled ? ruled.getShardingRule() : ShardingRule::whole(op);
    group.concatInputs += countConcatInputs(op);
    for (OpOperand &operand : op->getOpOperands()) {
      unsigned index = operand.getOperandNumber();
      if (kind == FusionKind::Product) {
        loadFactor(group, operand);
        continue;
      }
      // Attention reads memory, a scatter updates it, and a scan reads its carry outside its rows.
      if (kind == FusionKind::Alone || (kind == FusionKind::Scatter && index == 0) ||
          (kind == FusionKind::Scan && index > 0)) {
        load(group, operand);
        continue;
      }
      Access needed = spaces.follow(group, operand, rule, access);
      if (isa<BlockArgument>(operand.get()))
        group.loaded.insert(&operand);
      else
        uses[operand.get()].byGroup[&group].push_back({&operand, needed});
    }
  }

  /// Whether `group` makes new state from the old. It can do so in place only if it reduces
  /// nothing.
  bool updatesState(const OpenGroup &group) const {
    return llvm::any_of(llvm::make_first_range(group.results), [&](Value result) {
      Value old = oldStates.lookup(result);
      return old && llvm::any_of(group.ops, [&](Operation *member) {
               return llvm::is_contained(llvm::map_range(member->getOperands(), skipViews), old);
             });
    });
  }

  /// Whether `group` can take the reduction `op`, which it needs at `map`.
  bool canReduceIn(const OpenGroup &group, Operation *op, const SpaceMap &map) {
    if (group.rootKind == FusionKind::Scan || group.rootKind == FusionKind::Scatter ||
        group.hasProduct || (!group.hasReduction && updatesState(group)))
      return false;
    return spaces.reducesRows(group, op, map);
  }

  /// Whether `group` can be the epilogue of `op`: it needs each element once, and has no rows yet.
  bool canFollowProduct(const OpenGroup &group, Operation *op, const Access &access) {
    return epilogues.elementwise && getFusionKind(op) == FusionKind::Product &&
           group.rootKind <= FusionKind::CostlyElementwise && !group.hasReduction &&
           !access.irregular && group.getMissing(access.map).empty() &&
           !spaces.getReducedDims(op).empty();
  }

  bool joinEarliestUser(Operation *op, Uses &users) {
    if (users.byGroup.empty())
      return false;
    auto &[group, fusible] = *llvm::min_element(
        users.byGroup, [](auto &a, auto &b) { return a.first->position < b.first->position; });
    Access access = fusible.front().access;
    if (group->ops.size() >= kMaxOps ||
        group->concatInputs + countConcatInputs(op) > kMaxConcatInputs ||
        llvm::any_of(fusible, [&](auto &use) { return use.access != access; }))
      return false;

    std::optional<FusionKind> kind = getFusionKind(op);
    bool reduces =
        kind == FusionKind::Reduce && !access.irregular && canReduceIn(*group, op, access.map);
    bool multiplies = canFollowProduct(*group, op, access);
    if (!reduces && !multiplies && kind != FusionKind::Elementwise &&
        (kind != FusionKind::CostlyElementwise || group->repeatsWork(access)))
      return false;

    bool isStored = users.firstLoad || users.byGroup.size() > 1;
    if (isStored &&
        (access.irregular || (users.firstLoad && *users.firstLoad <= group->position) ||
         !(reduces || group->getMissing(access.map).empty() || group->isOncePerRow(access.map))))
      return false;

    if (reduces && !group->hasReduction) {
      llvm::append_range(group->inner, group->getMissing(access.map));
      group->addInnerDims(group->inner.empty() ? spaces.getReducedDims(op)
                                               : SmallVector<SpaceDim>());
    }
    if (multiplies) {
      group->addInnerDims(spaces.getReducedDims(op));
      group->hasProduct = true;
    }
    group->ops.push_back(op);
    if (isStored)
      group->results.emplace_back(op->getResult(0), access.map);
    users.loadFromMemory(group);
    recordOperands(*group, op, access);
    return true;
  }

  SpaceMapper spaces;
  Epilogues epilogues;
  /// Of the op being placed.
  size_t position = 0;
  std::deque<OpenGroup> groups;
  DenseMap<Value, Uses> uses;
  /// Ops that an epilogue took before their turn.
  DenseSet<Operation *> absorbed;
  DenseSet<Operation *> repeatable;
  /// The state that each returned value replaces.
  DenseMap<Value, Value> oldStates;
  /// The position of the next scatter into a value.
  DenseMap<Value, size_t> updates;
};

} // namespace

std::vector<Group> groupOps(func::FuncOp function, MeshTable &meshes, Epilogues epilogues) {
  return Grouper(meshes, epilogues).run(function);
}

} // namespace meshfuse
