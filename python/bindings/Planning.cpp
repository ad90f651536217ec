// The planner: clusters, models and plans, and their simulations.

#include "Planning.h"

#include "meshfuse/Planner/Gpt.h"
#include "meshfuse/Planner/Predict.h"
#include "meshfuse/Planner/Quantity.h"
#include "meshfuse/Support/File.h"

#include <algorithm>

namespace meshfuse::python {
namespace {

using namespace nb::literals;
using namespace planner;

MeshParts describe(const Mesh &mesh) { return {describeAxes(mesh), mesh.devices()}; }

void defineFormats(nb::module_ &module) {
  auto named = [](const std::string &what, auto value) {
    if (!value.ok())
      raise("ArgumentError", value.error().at(what));
    return *value;
  };
  module.def(
      "parse_size",
      [=](const std::string &what, const std::string &text) {
        return named(what, parseSize(text));
      },
      "what"_a, "text"_a);
  module.def(
      "parse_seconds",
      [=](const std::string &what, const std::string &text) {
        return named(what, parseQuantity(text, Quantity::Time));
      },
      "what"_a, "text"_a);
  module.def(
      "format_size", [](double bytes) { return formatQuantity(bytes, Quantity::Size); }, "bytes"_a);
  module.def(
      "write_file",
      [](const std::string &path, const std::string &text) {
        withoutGil("FileError", [&] { return writeFile(path, text); });
      },
      "path"_a, "text"_a);
}

void defineClusters(nb::module_ &module) {
  defineDocument<Cluster>(module, "Cluster")
      .def_static("built_in_names", &Cluster::builtInNames)
      .def_prop_ro("name", [](const Cluster &self) { return decode(self.name); })
      .def_ro("target", &Cluster::target)
      .def_prop_ro("device_count", &Cluster::deviceCount);
  defineDocument<Software>(module, "Software")
      .def_prop_ro("name", [](const Software &self) { return decode(self.name); })
      .def(
          "compiling",
          [](Software self, bool reduceInHalf, bool noPackedWeights) {
            self.reduceInHalf |= reduceInHalf;
            self.noPackedWeights |= noPackedWeights;
            return self;
          },
          "reduce_in_half"_a, "no_packed_weights"_a);
}

auto describeTensors(const Plan &plan) {
  std::map<std::string, std::tuple<int64_t, std::optional<AxisNames>, std::optional<MeshParts>>>
      tensors;
  for (const auto &[name, tensor] : plan.tensors)
    tensors[name] = {tensor.stage, tensor.dims,
                     tensor.mesh ? std::optional(describe(*tensor.mesh)) : std::nullopt};
  return tensors;
}

void definePlans(nb::module_ &module) {
  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model *self, const nb::bytes &source, std::string name) {
            new (self) Model{std::string(source.c_str(), source.size()), std::move(name)};
          },
          "source"_a, "name"_a);
  defineDocument<Plan>(module, "Plan")
      .def("describe", [](const Plan &self) { return decode(self.describe()); })
      .def("stages",
           [](const Plan &self) {
             std::vector<MeshParts> meshes;
             std::ranges::transform(self.stages, std::back_inserter(meshes), describe);
             return meshes;
           })
      .def("tensors", describeTensors, "The stage, the axes and the own mesh of each.")
      .def_ro("microbatches", &Plan::microbatches)
      .def_ro("schedule", &Plan::schedule)
      .def_ro("recompute", &Plan::recompute)
      .def_ro("zero", &Plan::zero)
      .def_ro("recompute_calls", &Plan::recomputeCalls)
      .def(
          "apply",
          [](const Plan &self, const Model &model) {
            return decode(withoutGil(kPlanError, [&] { return applyPlan(model, self); }).source);
          },
          "model"_a);
  nb::class_<GptSizes>(module, "GptSizes")
      .def_static(
          "parse",
          [](const std::string &text) {
            return withoutGil("ArgumentError", [&] { return GptSizes::parse(text); });
          },
          "text"_a)
      .def("build",
           [](const GptSizes &self) {
             return withoutGil(kPlanError, [&] { return buildGpt(self); }).source;
           })
      .def(
          "plan",
          [](const GptSizes &self, int64_t tensor, int64_t data, int64_t pipeline,
             int64_t microbatch, bool recomputeLayers) {
            GptSplit split{tensor, data, pipeline, microbatch, recomputeLayers};
            return withoutGil(kPlanError, [&] { return planGpt(self, split); });
          },
          "tensor"_a, "data"_a, "pipeline"_a, "microbatch"_a, "recompute_layers"_a);
}

void defineSimulations(nb::module_ &module) {
  nb::class_<Simulation>(module, "Simulation")
      .def_ro("step_seconds", &Simulation::stepSeconds)
      .def_ro("bubble_fraction", &Simulation::bubbleFraction)
      .def_ro("peak_bytes", &Simulation::peakBytes)
      .def_ro("fits", &Simulation::fits)
      .def("as_text", report(simulationAsText), "subject"_a)
      .def("as_json", report(simulationAsJson), "subject"_a)
      .def("as_html", report(simulationAsHtml), "subject"_a)
      .def("as_trace", [](const Simulation &self) { return decode(toChromeTrace(self.trace)); });
  module.def(
      "simulate",
      [](const Model &model, const std::optional<Plan> &plan, const Cluster &cluster,
         const Software &software, bool shortcuts, bool trace) {
        SimulationOptions options{.shortcuts = shortcuts, .trace = trace};
        return withoutGil(kPlanError,
                          [&] { return predict(model, plan, cluster, software, options); });
      },
      "model"_a, "plan"_a.none(), "cluster"_a, "software"_a, "shortcuts"_a, "trace"_a);
}

} // namespace

void definePlanning(nb::module_ &module) {
  defineFormats(module);
  defineClusters(module);
  definePlans(module);
  defineStrategies(module);
  defineSimulations(module);
  defineSearches(module);
  definePlacements(module);
  defineMeasurements(module);
}

} // namespace meshfuse::python
