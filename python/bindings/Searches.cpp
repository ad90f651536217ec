// The search for plans.

#include "Planning.h"
#include "meshfuse/Planner/Search.h"

#include <nanobind/stl/function.h>

namespace meshfuse::python {
namespace {

using namespace nb::literals;
using namespace planner;

using Watcher = std::function<bool(int64_t, double, std::optional<double>, std::string)>;

SearchResult searchWatched(const Model &model, const Cluster &cluster, const Software &software,
                           SearchOptions options, const Watcher &watch) {
  return runWatched([&](const Guard &guard) {
    options.progress = [&](const SearchProgress &now) {
      return guard(
          [&] { return watch(now.tried, now.elapsedSeconds, now.bestStepSeconds, now.bestPlan); });
    };
    return search(model, cluster, software, options);
  });
}

void defineSearchOptions(nb::module_ &module) {
  using Count = std::optional<int64_t>;
  nb::class_<SearchPins>(module, "SearchPins")
      .def(
          "__init__",
          [](SearchPins *self, const std::optional<AxisSizes> &mesh, Count stages,
             Count microbatches, std::optional<std::string> schedule,
             std::optional<std::vector<int64_t>> recompute, std::optional<bool> recomputeCalls,
             Count zero, decltype(SearchPins::shardings) shardings) {
            new (self) SearchPins{.mesh = mesh ? std::optional(toAxes(*mesh)) : std::nullopt,
                                  .stages = stages,
                                  .microbatches = microbatches,
                                  .schedule = std::move(schedule),
                                  .recompute = std::move(recompute),
                                  .recomputeCalls = recomputeCalls,
                                  .zero = zero,
                                  .shardings = std::move(shardings)};
          },
          "mesh"_a.none(), "stages"_a.none(), "microbatches"_a.none(), "schedule"_a.none(),
          "recompute"_a.none(), "recompute_calls"_a.none(), "zero"_a.none(), "shardings"_a);
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def(
          "__init__",
          [](SearchOptions *self, std::vector<DeviceId> devices, int64_t memoryLimit, int64_t top,
             uint64_t seed, double budgetSeconds, int64_t threads, SearchPins pins) {
            new (self) SearchOptions{.devices = std::move(devices),
                                     .memoryLimit = memoryLimit,
                                     .top = top,
                                     .seed = seed,
                                     .budgetSeconds = budgetSeconds,
                                     .threads = threads,
                                     .pins = std::move(pins)};
          },
          "devices"_a, "memory_limit"_a, "top"_a, "seed"_a, "budget_seconds"_a, "threads"_a,
          "pins"_a);
}

std::optional<nb::str> findRefusal(const SearchResult &result) {
  Expected<RankedPlan> best = result.best();
  return best.ok() ? std::nullopt : std::optional(decode(best.error().message()));
}

std::optional<std::pair<Plan, int64_t>> findSmallest(const SearchResult &result) {
  if (!result.smallest)
    return std::nullopt;
  return std::pair(result.smallest->plan, result.smallest->simulation.peakBytes);
}

} // namespace

void defineSearches(nb::module_ &module) {
  defineSearchOptions(module);
  nb::class_<SearchResult>(module, "SearchResult")
      .def("plans",
           [](const SearchResult &self) {
             std::vector<std::pair<Plan, Simulation>> plans;
             for (const RankedPlan &ranked : self.plans)
               plans.emplace_back(ranked.plan, ranked.simulation);
             return plans;
           })
      .def("refusal", findRefusal, "If nothing fits, the message that says so.")
      .def("smallest", findSmallest, "If nothing fits, the plan that needs the fewest bytes.")
      .def("as_text", report(searchAsText), "subject"_a)
      .def("as_json", report(searchAsJson), "subject"_a);
  module.def("search", searchWatched, "model"_a, "cluster"_a, "software"_a, "options"_a, "watch"_a);
}

} // namespace meshfuse::python
