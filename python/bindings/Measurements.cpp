// Where the planner meets measured times: calibration and validation.

#include "Planning.h"
#include "meshfuse/Compiler/Cache.h"
#include "meshfuse/Planner/Calibrate.h"
#include "meshfuse/Planner/Validate.h"
#include "meshfuse/Support/File.h"

namespace meshfuse::python {
namespace {

using namespace nb::literals;
using namespace planner;

bool runSignalHandlers() {
  nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
  return true;
}

/// What a signal's handler raises ends it after the present phase.
Cluster calibrateHere(int64_t devices, double seconds) {
  return runWatched([&](const Guard &guard) {
    CalibrationOptions options{.devices = devices, .seconds = seconds};
    options.onProgress = [&](const std::string &) -> Status {
      if (!guard(runSignalHandlers))
        return Error("interrupted");
      return {};
    };
    return calibrate(options);
  });
}

std::pair<nb::str, nb::str> validateRuns(const std::string &path, const Cluster &cluster,
                                         const Software &software, int64_t threads) {
  auto runs = withoutGil("FileError", [&]() -> Expected<std::vector<MeasuredRun>> {
    MF_ASSIGN(std::string text, readFile(path));
    return parseRuns(text, path);
  });
  std::vector<double> predicted = withoutGil(
      kPlanError, [&] { return predictRuns(runs, cluster, software, {.threads = threads}); });
  return {decode(validationToText(runs, predicted)), decode(validationToJson(runs, predicted))};
}

} // namespace

void defineMeasurements(nb::module_ &module) {
  module.def("build_identity", buildIdentity);
  module.def("calibrate", calibrateHere, "devices"_a, "seconds"_a);
  module.def("validate", validateRuns, "path"_a, "cluster"_a, "software"_a, "threads"_a,
             "The report as text, and as JSON.");
}

} // namespace meshfuse::python
