// Gives each argument the layout of its rule or of the strategy, and then deals out the whole ones.

#include "meshfuse/Planner/Strategies.h"

#include "Plans/LayerCuts.h"
#include "Plans/Limits.h"
#include "Plans/Patterns.h"

#include "meshfuse/Support/Text.h"

#include "llvm/ADT/STLExtras.h"

namespace meshfuse::planner {
namespace {

constexpr const char *kDataAxis = "dp";

Expected<Mesh> getMesh(const StrategyOptions &options) {
  if (options.mesh)
    return *options.mesh;
  if (options.devices < 1 || options.devices > kMaxDevices)
    return Error("a strategy takes from 1 to ", kMaxDevices, " devices, not ", options.devices);
  return Mesh::create(
      {{options.strategy == Strategy::Replicated ? kDataAxis : "tp", options.devices}});
}

Mesh getSingle(DeviceId device) { return *Mesh::create({}, {device}); }

bool isSharded(const ModelTensor &tensor) { return tensor.sharding.has_value(); }

int64_t getBytes(const ModelTensor &tensor) {
  return elementCount(tensor.shape) * byteWidth(tensor.type);
}

/// For each tensor, the first rule that matches it, or null. Only axes can be meant for an input.
Expected<std::vector<const CustomRule *>> matchRules(const std::vector<ModelTensor> &tensors,
                                                     const std::vector<CustomRule> &rules) {
  std::vector<const CustomRule *> matches(tensors.size());
  for (const CustomRule &rule : rules) {
    std::string place = concat("the pattern \"", rule.pattern, '"');
    const Strategy *strategy = std::get_if<Strategy>(&rule.layout);
    if (strategy && (*strategy == Strategy::LayerWise || *strategy == Strategy::Custom))
      return Error(place, " cannot be ", nameOf(*strategy), ", which is for a whole model");
    Expected<std::vector<size_t>> matched = findMatches(rule.pattern, tensors);
    if (!matched.ok())
      return matched.error().at(place);
    std::erase_if(*matched, [&](size_t index) {
      return strategy && tensors[index].kind == ModelTensor::Kind::Input;
    });
    for (size_t index : *matched)
      matches[index] = matches[index] ? matches[index] : &rule;
    if (matched->empty())
      return Error(place, " matches no ", strategy ? "weight or state" : "argument",
                   tensors.empty() ? "" : "; names are like \"" + tensors.back().name + '"');
  }
  return matches;
}

class StrategyPlanner {
public:
  StrategyPlanner(const ModelOutline &model, const StrategyOptions &options, Mesh mesh)
      : model(model), options(options), mesh(std::move(mesh)) {
    for (const MeshAxis &axis : this->mesh.axes())
      if (axis.name != kDataAxis || this->mesh.axes().size() == 1)
        weightAxes.push_back(axis.name);
    if (this->mesh.findAxis(kDataAxis))
      batchAxes = {kDataAxis};
    else if (options.strategy == Strategy::Replicated && options.custom.empty() &&
             llvm::none_of(model.tensors, isSharded))
      batchAxes = weightAxes;
  }

  Expected<Plan> run() {
    plan.microbatches = options.microbatches;
    MF_TRY(chooseStages());
    MF_ASSIGN(auto rules, matchRules(model.tensors, options.custom));
    for (auto [tensor, rule] : llvm::zip_equal(model.tensors, rules))
      place(tensor, rule);
    dealWholeTensors();
    if (plan.tensors.empty() && llvm::any_of(model.tensors, isSharded))
      return Error("the program shards its weights itself, which leaves nothing for a strategy");
    MF_TRY(plan.verify());
    return std::move(plan);
  }

private:
  Status chooseStages() {
    if (!model.stages.empty())
      return Error("the program has stages of its own, so it takes no fixed strategy");
    if (options.strategy == Strategy::Custom && options.custom.empty())
      return Error("the strategy custom needs at least one rule");
    if (options.strategy != Strategy::LayerWise) {
      plan.stages = {mesh};
      return {};
    }
    if (mesh.size() > std::min(std::ssize(model.layers), kMaxStages))
      return Error("layer-wise needs a layer for each of its ", mesh.size(),
                   " devices, and takes at most ", kMaxStages, "; the model has ",
                   countOf(std::ssize(model.layers), "layer"));
    for (DeviceId device : mesh.devices())
      plan.stages.push_back(getSingle(device));
    stageOfLayer = cutEvenly(weighLayers(), mesh.size());
    return {};
  }

  /// Bytes decide among cuts with equal FLOPs.
  std::vector<double> weighLayers() const {
    constexpr double kShareOfBytes = 1e-6;
    double flops = 1, bytes = 1;
    for (const ModelLayer &layer : model.layers)
      flops += layer.flops;
    std::vector<double> costs(model.layers.size());
    for (const ModelTensor &tensor : model.tensors) {
      if (tensor.kind != ModelTensor::Kind::Input) {
        costs[tensor.layer] += static_cast<double>(getBytes(tensor));
        bytes += static_cast<double>(getBytes(tensor));
      }
    }
    for (auto [cost, layer] : llvm::zip_equal(costs, model.layers))
      cost = layer.flops / flops + kShareOfBytes * cost / bytes;
    return costs;
  }

  void place(const ModelTensor &tensor, const CustomRule *rule) {
    bool hasStages = options.strategy == Strategy::LayerWise;
    if (hasStages && tensor.kind != ModelTensor::Kind::Input)
      plan.tensors[tensor.name].stage = stageOfLayer[tensor.layer];
    // A rule for a sharded argument goes into the plan, where a contradiction is an error.
    if (!rule && tensor.sharding)
      return;
    if (rule) {
      if (const auto *dims = std::get_if<AxisNames>(&rule->layout))
        setDims(tensor, *dims);
      else
        placeBy(std::get<Strategy>(rule->layout), tensor);
    } else if (tensor.kind == ModelTensor::Kind::Weight) {
      placeBy(options.strategy, tensor);
    } else if (tensor.batchDim && !hasStages && !batchAxes.empty()) {
      AxisNames dims(tensor.shape.size());
      dims[*tensor.batchDim] = batchAxes;
      setDims(tensor, std::move(dims));
    }
  }

  void placeBy(Strategy strategy, const ModelTensor &tensor) {
    AxisNames dims(tensor.shape.size());
    if (strategy == Strategy::LayerWise) {
      plan.tensors[tensor.name].dims = std::move(dims);
      return;
    }
    if (strategy == Strategy::TensorWise && getBytes(tensor) >= options.minShardBytes) {
      whole.push_back(&tensor);
      return;
    }
    if ((strategy == Strategy::RowWise || strategy == Strategy::ColumnWise) && !dims.empty()) {
      size_t dim = strategy == Strategy::RowWise ? 0 : dims.size() - 1;
      if (getSmallestShard(tensor, dim) >= options.minShardBytes)
        dims[dim] = weightAxes;
    }
    setDims(tensor, std::move(dims));
  }

  int64_t getSmallestShard(ModelTensor tensor, size_t dim) const {
    for (const MeshAxis &axis : mesh.axes())
      if (llvm::is_contained(weightAxes, axis.name))
        tensor.shape[dim] /= axis.size;
    return getBytes(tensor);
  }

  void setDims(const ModelTensor &tensor, AxisNames dims) {
    TensorPlan &planned = plan.tensors[tensor.name];
    planned.dims = std::move(dims);
    if (plan.stages[planned.stage] != mesh)
      planned.mesh = mesh;
  }

  void dealWholeTensors() {
    std::ranges::sort(whole, {},
                      [](auto *tensor) { return std::pair(-getBytes(*tensor), tensor); });
    std::vector<double> loads(std::min<size_t>(mesh.size(), whole.size()));
    for (const ModelTensor *tensor : whole) {
      auto least = std::ranges::min_element(loads);
      *least += static_cast<double>(getBytes(*tensor));
      plan.tensors[tensor->name].mesh = getSingle(mesh.devices()[least - loads.begin()]);
    }
  }

  const ModelOutline &model;
  const StrategyOptions &options;
  Mesh mesh;
  std::vector<std::string> weightAxes;
  std::vector<std::string> batchAxes;
  std::vector<int64_t> stageOfLayer;
  /// The tensors that go to one device each.
  std::vector<const ModelTensor *> whole;
  Plan plan;
};

} // namespace

Expected<Plan> planStrategy(const ModelOutline &model, const StrategyOptions &options) {
  MF_ASSIGN(Mesh mesh, getMesh(options));
  return StrategyPlanner(model, options, std::move(mesh)).run();
}

} // namespace meshfuse::planner
