// Reductions and scans, along or across rows, as RowPlan.h lays them out.

#include "Evaluator.h"
#include "RowPlan.h"
#include "Team.h"

using namespace mlir;

namespace meshfuse::codegen::cuda {
namespace {

constexpr int64_t kPartialsAtOnce = 4;

/// What one point gives to a reduction: `value`, times `factor` if there is one.
struct Term {
  Value value;
  Value factor;
  Condition exists;
};
/// For each node of a pass, its terms. Those of a softmax's sum have no value: they are the
/// exponentials of the maximum's terms.
using Terms = SmallVector<SmallVector<Term>, 2>;

/// Emits one launch.
class RowEmitter {
public:
  /// Without `walks`, it has one block for each group of rows, however they are split.
  RowEmitter(KernelCode &code, const KernelAnalysis &analysis, const Traffic &traffic,
             const RowPlan &plan, StringRef name, bool walks)
      : analysis(analysis), traffic(traffic), plan(plan),
        t(code, name, plan.rowBlocks() * (walks ? plan.splits : 1), plan.threads,
          plan.residentBlocks),
        team(t, plan.team, plan.minor == kColumnDim),
        evaluator(t, analysis, plan.minor, plan.lanes), split(t.blockId() / plan.rowBlocks()),
        firstColumn(team.member() * plan.columnLanes()) {
    const Index firstTeam = t.blockId() % plan.rowBlocks() * (plan.teams() * plan.rowsPerThread);
    const Index firstRow = (firstTeam + team.slot()) * plan.rowLanes();
    for (int64_t i = 0; i < plan.rowsPerThread; ++i) {
      const Index row = firstRow + i * plan.teams() * plan.rowLanes();
      rows.push_back({{min(row, plan.rows - plan.rowLanes()), 0}, t.less(row, plan.rows)});
    }
    for (int64_t first = plan.chunks * plan.chunkColumns(); first < plan.columns;
         first += plan.team * plan.columnLanes()) {
      const Index column = firstColumn + first;
      remainder.push_back(
          {min(column, plan.columns - plan.columnLanes()), t.less(column, plan.columns)});
    }
  }

  /// Walks the block's share of its rows, and gives each row's results for `pass`.
  Values reduce(const Pass &pass) {
    std::vector<NodeId> roots;
    for (auto [place, id] : llvm::enumerate(pass.nodes))
      if (!isSoftmaxSum(pass, place))
        llvm::append_range(roots, factorsOf(id));
    auto addChunk = [&](ArrayRef<Point> points, Values &state) {
      const size_t count = points.size() / rows.size();
      for (size_t r = 0; r < rows.size(); ++r)
        fold(pass, termsAt(pass, points.slice(r * count, count)), resultsOf(state, r));
    };
    return combineInTeam(pass, walk(roots, identities(pass), addChunk));
  }

  void storePartials(const Pass &pass, const Values &results) {
    t.when(t.both(rows[0].exists, t.less(team.member(), 1)), [&] {
      for (auto [place, result] : llvm::enumerate(results))
        t.store(partial(pass, place, split), result);
    });
  }

  /// The results of `pass` over whole rows, from an earlier launch. For the Scan: over the splits
  /// before the block's own.
  Values mergePartials(const Pass &pass) {
    const Index count = analysis.scan() ? split : Index(plan.splits);
    const int64_t stride = plan.team * std::min(kPartialsAtOnce, ceilDiv(plan.splits, plan.team));
    auto addStep = [&](const Index &step, Values &state) {
      const Index first = step * stride + team.member();
      Terms terms(pass.nodes.size());
      for (int64_t offset = 0; offset < stride; offset += plan.team)
        for (auto [place, list] : llvm::enumerate(terms)) {
          const Index source = min(first + offset, plan.splits - 1);
          Term term{t.load(partial(pass, place, source), plan.rowLanes()), Value(),
                    t.less(first + offset, count)};
          if (isSoftmaxSum(pass, place))
            std::swap(term.value, term.factor);
          list.push_back(term);
        }
      fold(pass, terms, state);
    };
    return combineInTeam(pass,
                         t.loop(0, (count + (stride - 1)) / stride, identities(pass), addStep));
  }

  /// Makes the results of a pass over whole rows known to the nodes that read them.
  void bind(const Pass &pass, Values results) {
    for (auto [r, row] : llvm::enumerate(rows)) {
      MutableArrayRef<Value> mine = resultsOf(results, r);
      // Where every value is minus infinity, so is the maximum, and their difference is NaN.
      for (auto [max, sum] : pass.softmaxes)
        mine[sum] = t.select(isLowest(mine[max], typeOf(pass, max)),
                             t.math().real(mine[sum].getType(), NAN), mine[sum]);
      for (auto [id, result] : llvm::zip_equal(pass.nodes, mine))
        evaluator.bind(id, row, analysis.dependsOn(id, kRowDim) ? result : t.lane(result, 0));
    }
  }

  /// Does every store. `carry` is, for each row, the Scan's value before the block's share.
  void store(Values carry) {
    SmallVector<Store> perElement;
    SmallVector<Store> perRow;
    for (const Store &store : analysis.kernel().stores)
      (store.perElement ? perElement : perRow).push_back(store);
    t.when(t.both(t.less(team.member(), 1), t.less(split, 1)),
           [&] { evaluator.store(perRow, rows); });
    if (perElement.empty())
      return;

    std::vector<NodeId> roots = rootsOf(perElement);
    if (analysis.scan())
      roots = {analysis.node(*analysis.scan()).operands[0]};
    walk(roots, std::move(carry), [&](ArrayRef<Point> points, Values &state) {
      const size_t count = points.size() / rows.size();
      for (size_t r = 0; r < state.size(); ++r)
        scan(points.slice(r * count, count), state[r]);
      for (auto [r, row] : llvm::enumerate(rows))
        t.when(row.exists, [&] { evaluator.store(perElement, points.slice(r * count, count)); });
    });
  }

  Values identities(const Pass &pass) {
    Values state;
    for (size_t r = 0; r < rows.size(); ++r)
      for (NodeId id : pass.nodes) {
        const Node &node = analysis.node(id);
        state.push_back(t.spread(t.math().identity(node.reduction, node.type), plan.rowLanes()));
      }
    return state;
  }

private:
  using Column = std::pair<Index, Condition>;

  /// Calls `body` for each chunk of the block's share, in order, with the thread's points row after
  /// row. Their conditions speak of the column alone. `roots` are the nodes that it will need.
  Values walk(std::span<const NodeId> roots, Values state,
              function_ref<void(ArrayRef<Point>, Values &)> body) {
    auto visit = [&](ArrayRef<Column> columns, Values &state) {
      SmallVector<Point> points;
      for (const Point &row : rows)
        for (const auto &[column, exists] : columns)
          points.push_back({{row.at[kRowDim], column}, exists});
      evaluator.prefetch(traffic, roots, points);
      body(points, state);
    };
    if (plan.columns == 0)
      return state;
    hoistRowValues(roots);
    const Index first = split * plan.chunksPerSplit;
    state = t.loop(first, min(first + plan.chunksPerSplit, plan.chunks), state,
                   [&](const Index &chunk, Values &state) {
                     const Index column = chunk * plan.chunkColumns() + firstColumn;
                     SmallVector<Column> columns;
                     for (int64_t i = 0; i < plan.packetsPerChunk; ++i)
                       columns.emplace_back(column + i * plan.team * plan.columnLanes(), Value());
                     visit(columns, state);
                   });
    if (remainder.empty())
      return state;
    return t.when(t.less(plan.splits - 1, split + 1), state, [&] {
      Values after = state;
      visit(remainder, after);
      return after;
    });
  }

  /// Emits what `roots` need and is the same along a row, ahead of any loop or branch.
  void hoistRowValues(std::span<const NodeId> roots) {
    auto isReduce = [&](NodeId id) { return analysis.node(id).opcode == Opcode::Reduce; };
    for (NodeId id : analysis.neededBy(roots, isReduce))
      if (!analysis.variesInRow(id))
        for (const Point &row : rows)
          evaluator.value(id, row);
  }

  MutableArrayRef<Value> resultsOf(Values &state, size_t row) const {
    const size_t count = state.size() / rows.size();
    return MutableArrayRef(state).slice(row * count, count);
  }

  ElementType typeOf(const Pass &pass, size_t place) const {
    return analysis.node(pass.nodes[place]).type;
  }

  static bool isSoftmaxSum(const Pass &pass, size_t place) {
    return llvm::is_contained(llvm::make_second_range(pass.softmaxes), place);
  }

  Pointer partial(const Pass &pass, size_t place, const Index &ofSplit) {
    const Pointer partials = t.workspace(pass.partials[place], typeOf(pass, place));
    return t.advance(partials, ofSplit * plan.rows + rows[0].at[kRowDim]);
  }

  /// What a reduction reads: the two factors if it can fuse their product, or else its operand.
  std::vector<NodeId> factorsOf(NodeId id) const {
    const Node &node = analysis.node(id);
    return analysis.isDotProduct(id) ? analysis.node(node.operands[0]).operands : node.operands;
  }

  /// A packet's values in one column: a lane if packets go along the row, or else all of it.
  Value inColumn(Value packet, int64_t column) {
    return plan.minor == kColumnDim ? t.lane(packet, column) : t.spread(packet, plan.lanes);
  }

  Terms termsAt(const Pass &pass, ArrayRef<Point> points) {
    Terms terms(pass.nodes.size());
    for (const Point &point : points)
      for (auto [place, id] : llvm::enumerate(pass.nodes)) {
        Values factors(2);
        if (!isSoftmaxSum(pass, place))
          for (auto [factor, packet] : llvm::zip(factorsOf(id), factors))
            packet = evaluator.value(factor, point);
        for (int64_t column = 0; column < plan.columnLanes(); ++column) {
          auto part = [&](Value packet) { return packet ? inColumn(packet, column) : packet; };
          terms[place].push_back({part(factors[0]), part(factors[1]), point.exists});
        }
      }
    return terms;
  }

  void add(NodeId id, const Term &term, Value &result) {
    const Node &node = analysis.node(id);
    Value next = term.factor ? LLVM::FMAOp::create(t, term.value, term.factor, result)
                             : t.math().combine(node.reduction, node.type, result, term.value);
    result = t.select(term.exists, next, result);
  }

  /// Adds terms of one row to its `results`.
  void fold(const Pass &pass, const Terms &terms, MutableArrayRef<Value> results) {
    const Values before(results);
    for (auto [place, id] : llvm::enumerate(pass.nodes))
      if (!isSoftmaxSum(pass, place))
        for (const Term &term : terms[place])
          add(id, term, results[place]);
    for (auto [max, sum] : pass.softmaxes) {
      const ElementType type = typeOf(pass, max);
      results[sum] = rescale(results[sum], before[max], results[max], type);
      for (auto [score, term] : llvm::zip_equal(terms[max], terms[sum]))
        add(pass.nodes[sum], {weight(score.value, results[max], type), term.factor, term.exists},
            results[sum]);
    }
  }

  Value isLowest(Value max, ElementType type) {
    return t.math().apply(Opcode::Eq, type, {max, t.math().identity(Reduction::Max, type)});
  }

  /// `exp(value - max)`, but 0 where both are minus infinity: a larger value may yet come.
  Value weight(Value value, Value max, ElementType type) {
    Value reference = t.select(isLowest(max, type), t.math().identity(Reduction::Sum, type), max);
    return t.math().apply(Opcode::Exp, type, t.math().apply(Opcode::Sub, type, {value, reference}));
  }

  Value rescale(Value sum, Value oldMax, Value newMax, ElementType type) {
    return t.math().apply(Opcode::Mul, type, {sum, weight(oldMax, newMax, type)});
  }

  Values combineInTeam(const Pass &pass, Values state) {
    for (size_t r = 0; r < rows.size(); ++r) {
      MutableArrayRef<Value> results = resultsOf(state, r);
      const Values before(results);
      // A softmax's sum stands after its maximum.
      for (auto [place, id] : llvm::enumerate(pass.nodes)) {
        const Node &node = analysis.node(id);
        for (auto [max, sum] : pass.softmaxes)
          if (sum == place)
            results[sum] = rescale(results[sum], before[max], results[max], node.type);
        results[place] = team.reduce(node.reduction, node.type, results[place]);
      }
    }
    return state;
  }

  /// Binds the Scan at `points`, which continue one row from `carry`.
  void scan(ArrayRef<Point> points, Value &carry) {
    const NodeId id = *analysis.scan();
    const Node &node = analysis.node(id);
    auto combine = [&](Value a, Value b) {
      return t.math().combine(node.reduction, node.type, a, b);
    };
    // Points that do not exist come last, so what they add is never used.
    SmallVector<Values> running;
    Values totals;
    for (const Point &point : points) {
      Value packet = evaluator.value(node.operands[0], point);
      Values &columns = running.emplace_back(1, inColumn(packet, 0));
      for (int64_t column = 1; column < plan.columnLanes(); ++column)
        columns.push_back(combine(columns.back(), inColumn(packet, column)));
      totals.push_back(columns.back());
    }
    const SmallVector<Team::Prefix> prefixes = team.scan(node.reduction, node.type, totals);
    for (auto [point, columns, prefix] : llvm::zip_equal(points, running, prefixes)) {
      Value before = plan.team == 1 ? carry : combine(carry, prefix.before);
      for (Value &column : columns)
        column = combine(before, column);
      carry = combine(carry, prefix.total);
      const bool isUniform = plan.minor == kRowDim && !analysis.dependsOn(id, kRowDim);
      evaluator.bind(id, point, isUniform ? t.lane(columns[0], 0) : t.pack(columns));
    }
  }

  const KernelAnalysis &analysis;
  const Traffic &traffic;
  const RowPlan &plan;
  Thread t;
  Team team;
  Evaluator evaluator;
  Index split;
  Index firstColumn;
  SmallVector<Point> rows;
  SmallVector<Column> remainder;
};

} // namespace

void emitRows(KernelCode &code, const LoopKernel &kernel, RowDim minor) {
  const KernelAnalysis analysis(kernel);
  const Traffic traffic(analysis);
  const RowPlan plan = planRows(code, analysis, traffic, minor);
  const std::string name =
      concat(analysis.scan() ? "scan_" : "reduce_", minor == kColumnDim ? "rows" : "columns");
  if (plan.splits > 1)
    for (auto [count, pass] : llvm::enumerate(plan.passes)) {
      RowEmitter launch(code, analysis, traffic, plan, name + "_split", /*walks=*/true);
      for (const Pass &earlier : ArrayRef(plan.passes).take_front(count))
        launch.bind(earlier, launch.mergePartials(earlier));
      launch.storePartials(pass, launch.reduce(pass));
    }

  RowEmitter launch(code, analysis, traffic, plan, name,
                    std::ranges::any_of(kernel.stores, &Store::perElement));
  if (analysis.scan())
    return launch.store(plan.splits > 1 ? launch.mergePartials(plan.passes[0])
                                        : launch.identities({{*analysis.scan()}}));
  for (const Pass &pass : plan.passes)
    launch.bind(pass, plan.splits > 1 ? launch.mergePartials(pass) : launch.reduce(pass));
  launch.store({});
}

} // namespace meshfuse::codegen::cuda
