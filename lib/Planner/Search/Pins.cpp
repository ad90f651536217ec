// Builds the space from the model, less what the program and the options have already decided.

#include "Plans/Patterns.h"
#include "Search/Space.h"

#include "meshfuse/Layout/PipelineSchedule.h"
#include "meshfuse/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

namespace meshfuse::planner {
namespace {

using enum ModelTensor::Kind;

/// With no more tensors than this to choose for, each is a role of its own.
constexpr size_t kMostSingleRoles = 6;

AxisNames getAxisNames(const Sharding &sharding) {
  AxisNames dims;
  for (const Split &split : sharding.dims) {
    dims.emplace_back();
    for (int axis : split.axes)
      dims.back().push_back(sharding.mesh.axes()[axis].name);
  }
  return dims;
}

Expected<std::vector<DeviceId>> listDevices(const Cluster &cluster, const SearchOptions &options) {
  int64_t all = cluster.deviceCount();
  if (options.deviceCount < 0 || options.deviceCount > all)
    return Error("cannot search on ", options.deviceCount, " devices: the cluster has ", all);
  if (options.devices.empty()) {
    std::vector<DeviceId> devices(options.deviceCount ? options.deviceCount : all);
    std::iota(devices.begin(), devices.end(), 0);
    return devices;
  }
  std::set<DeviceId> seen;
  for (DeviceId device : options.devices) {
    if (device < 0 || device >= all)
      return Error("the cluster has no device ", device, ": it has ", all);
    if (!seen.insert(device).second)
      return Error("device ", device, " is given twice");
  }
  return options.devices;
}

/// The program's stages, or else its largest mesh; none if it says nothing of devices.
std::vector<Mesh> getOwnStages(const ModelOutline &outline) {
  if (!outline.stages.empty())
    return outline.stages;
  std::vector<Mesh> meshes;
  for (const ModelTensor &tensor : outline.tensors)
    if (tensor.sharding)
      meshes.push_back(tensor.sharding->mesh);
  if (meshes.empty())
    llvm::copy_if(outline.meshes, std::back_inserter(meshes),
                  [](const Mesh &mesh) { return mesh.size() > 1; });
  if (meshes.empty())
    return {};
  return {*std::ranges::max_element(meshes, {}, &Mesh::size)};
}

Status verifyOwnStages(const std::vector<Mesh> &stages, const LayoutRules &rules,
                       const SearchOptions &options) {
  if (rules.stages && *rules.stages != std::ssize(stages))
    return Error("the pins ask for ", countOf(*rules.stages, "stage"),
                 ", but the program's own meshes make ", stages.size());
  std::set<DeviceId> used;
  for (const Mesh &mesh : stages) {
    if (rules.mesh && *rules.mesh != mesh.axes())
      return Error("the pinned mesh differs from the program's own");
    used.insert(mesh.devices().begin(), mesh.devices().end());
    for (const std::string &axis : rules.axes)
      if (stages.size() == 1 && !mesh.findAxis(axis))
        return Error("the pins need the axis \"", axis, "\", which the program's mesh lacks");
  }
  std::set<DeviceId> allowed(rules.devices.begin(), rules.devices.end());
  bool isChosen = options.deviceCount != 0 || !options.devices.empty();
  if (isChosen ? used != allowed : !std::ranges::includes(allowed, used))
    return Error("the program's own meshes have the devices ",
                 describeDevices({used.begin(), used.end()}), ", but the search is for ",
                 describeDevices({allowed.begin(), allowed.end()}));
  return {};
}

template <typename Value>
Status merge(const char *name, const std::optional<Value> &own, std::optional<Value> &pinned) {
  if (own && pinned && own != pinned)
    return Error("the pins and the program differ in ", name);
  if (own)
    pinned = own;
  return {};
}

/// A schedule that is given as text fixes how many stages and micro-batches there are.
void followSchedule(SearchPins &pins) {
  auto schedule = PipelineSchedule::parse(pins.schedule.value_or(""));
  if (!pins.schedule || !schedule.ok())
    return;
  Task last;
  for (const std::vector<Task> &tasks : schedule->workers)
    for (const Task &task : tasks) {
      last.stage = std::max(last.stage, task.stage);
      last.microbatch = std::max(last.microbatch, task.microbatch);
    }
  pins.stages = pins.stages.value_or(last.stage + 1);
  pins.microbatches = pins.microbatches.value_or(last.microbatch + 1);
}

} // namespace

Expected<Space> Space::create(const Model &model, const Cluster &cluster,
                              const SearchOptions &options) {
  Space space;
  space.pins = options.pins;
  MF_ASSIGN(space.outline, planner::outline(model));
  MF_TRY(space.pinShardings());
  MF_ASSIGN(space.flow, readDataflow(model, space.outline, space.given));
  MF_TRY(space.pinSettings());
  MF_TRY(space.findLayouts(cluster, options));
  space.findRoles();
  space.pinLayers();
  return space;
}

Status Space::pinShardings() {
  given.resize(outline.tensors.size());
  for (const auto &[text, dims] : pins.shardings) {
    Expected<std::vector<size_t>> matches = findMatches(text, outline.tensors);
    if (!matches.ok())
      return Error("the pinned pattern \"", text, "\" is wrong: ", matches.error().message());
    for (size_t index : *matches) {
      const ModelTensor &tensor = outline.tensors[index];
      std::optional<AxisNames> &own = given[index];
      if (!own && dims.size() != tensor.shape.size())
        return Error("the pin \"", text, "\" has ", countOf(std::ssize(dims), "dimension"),
                     ", but \"", tensor.name, "\" has ", tensor.shape.size());
      own = own.value_or(dims);
    }
    if (matches->empty())
      return Error("the pinned pattern \"", text, "\" matches no argument of the program");
  }
  for (auto [tensor, own] : llvm::zip_equal(outline.tensors, given)) {
    if (!tensor.sharding)
      continue;
    AxisNames dims = getAxisNames(*tensor.sharding);
    if (own && own != dims)
      return Error("the pins and the program differ in the sharding of \"", tensor.name, '"');
    own = dims;
  }
  return {};
}

Status Space::pinSettings() {
  MF_TRY(merge("micro-batches", flow.pins.microbatches, pins.microbatches));
  MF_TRY(merge("the schedule", flow.pins.schedule, pins.schedule));
  MF_TRY(merge("the stages that recompute", flow.pins.recompute, pins.recompute));
  MF_TRY(merge("whether calls recompute", flow.pins.recomputeCalls, pins.recomputeCalls));
  MF_TRY(merge("the ZeRO level", flow.pins.zero, pins.zero));
  followSchedule(pins);
  if (pins.stages.value_or(1) < 1 || pins.microbatches.value_or(1) < 1)
    return Error("the pinned numbers of stages and micro-batches must be at least 1");

  hasBatch = llvm::any_of(outline.tensors, [](const auto &tensor) { return tensor.batchDim; });
  // Without `mf.batch`, the first input's first dimension is the best guess. A wrong one costs
  // time, but changes no result.
  for (const ModelTensor &tensor : llvm::reverse(outline.tensors))
    if (hasBatch ? tensor.batchDim.has_value() : tensor.kind == Input && !tensor.shape.empty())
      rows = tensor.shape[tensor.batchDim.value_or(0)];
  return {};
}

Status Space::findLayouts(const Cluster &cluster, const SearchOptions &options) {
  LayoutRules rules;
  MF_ASSIGN(rules.devices, listDevices(cluster, options));
  rules.mesh = pins.mesh;
  rules.stages = pins.stages;
  rules.dataAxis = flow.dataAxis;
  rules.rows = std::max<int64_t>(rows, 1);
  rules.mostStages = std::ssize(flow.layers);
  rules.interleaves = hasBatch && rows > 1 && pins.microbatches != 1 &&
                      pins.schedule.value_or("interleaved") == "interleaved";
  if (pins.zero > 0)
    rules.axes.insert(flow.dataAxis);
  for (const AxisNames &dims : llvm::make_second_range(pins.shardings))
    for (const std::vector<std::string> &axes : dims)
      rules.axes.insert(axes.begin(), axes.end());

  if (std::vector<Mesh> stages = getOwnStages(outline); !stages.empty()) {
    MF_TRY(verifyOwnStages(stages, rules, options));
    rules.mesh = stages[0].axes();
    layouts = listLayouts(stages, rules);
    return {};
  }
  MF_ASSIGN(layouts, listLayouts(rules));
  int64_t needed = 0;
  for (int64_t stage : pins.recompute.value_or(std::vector<int64_t>()))
    needed = std::max(needed, stage);
  if (std::erase_if(layouts,
                    [&](const Layout &each) { return std::ssize(each.stages) <= needed; }) &&
      layouts.empty())
    return Error("stage ", needed, " is pinned to recompute, but no plan has so many stages");
  return {};
}

void Space::findRoles() {
  double largest = 0;
  for (const ModelTensor &tensor : outline.tensors)
    if (tensor.kind != Input)
      largest = std::max(largest, getBytes(tensor));

  std::vector<Role> singles;
  for (auto [index, tensor] : llvm::enumerate(outline.tensors)) {
    Role role{index, {}};
    for (auto [dim, size] : llvm::enumerate(tensor.shape))
      if (size > 1)
        role.dims.push_back(dim);
    // Vectors, and small tensors that no product reads, follow their neighbours best.
    bool matters = tensor.kind == Input || flow.tensors[index].isMatrix ||
                   (role.dims.size() > 1 && 8 * getBytes(tensor) >= largest);
    if (matters && !role.dims.empty() && !given[index])
      singles.push_back(role);
  }
  std::ranges::sort(singles, {}, [&](const Role &role) {
    return std::pair(flow.tensors[role.tensor].firstOp.value_or(SIZE_MAX), role.tensor);
  });

  roleOf.resize(outline.tensors.size());
  using Key = std::tuple<std::string, ModelTensor::Kind, Shape, std::optional<size_t>>;
  std::map<Key, size_t> known;
  for (const Role &role : singles) {
    const ModelTensor &tensor = outline.tensors[role.tensor];
    std::string name = tensor.name;
    if (singles.size() > kMostSingleRoles)
      std::erase_if(name, llvm::isDigit);
    Key key = {name, tensor.kind, tensor.shape, flow.tensors[role.tensor].pairedDim};
    auto [entry, isNew] = known.try_emplace(key, roles.size());
    if (isNew)
      roles.push_back(role);
    roleOf[role.tensor] = entry->second;
  }
}

void Space::pinLayers() {
  const std::vector<Mesh> &stages = outline.stages;
  if (stages.size() < 2)
    return;
  std::vector<std::vector<size_t>> tensorsOf(flow.layers.size());
  for (auto [index, tensor] : llvm::enumerate(outline.tensors))
    if (tensor.kind != Input)
      tensorsOf[tensor.layer].push_back(index);

  Cuts cuts = {0};
  bool isTold = tensorsOf.size() < stages.size();
  for (auto [layer, tensors] : llvm::enumerate(tensorsOf)) {
    size_t stage = cuts.size() - 1;
    for (size_t index : tensors) {
      const std::optional<Sharding> &sharding = outline.tensors[index].sharding;
      std::optional<int64_t> tag = flow.tensors[index].stage;
      if (!tag && sharding)
        tag = std::find(stages.begin() + std::ssize(cuts) - 1, stages.end(), sharding->mesh) -
              stages.begin();
      if (tag && *tag >= 0 && *tag < std::ssize(stages)) {
        stage = std::max<size_t>(stage, *tag);
        isTold = true;
        break;
      }
    }
    cuts.resize(stage + 1, layer);
  }
  cuts.resize(stages.size() + 1, tensorsOf.size());
  if (isTold)
    givenCuts = cuts;
}

} // namespace meshfuse::planner
