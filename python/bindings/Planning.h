// What the planner's bindings share.

#ifndef MESHFUSE_PYTHON_PLANNING_H
#define MESHFUSE_PYTHON_PLANNING_H

#include "Bindings.h"
#include "meshfuse/Planner/Reports.h"

namespace meshfuse::python {

constexpr const char *kPlanError = "PlanError";

/// The axes and the devices.
using MeshParts = std::pair<AxisSizes, std::vector<DeviceId>>;
/// The fields of a `Subject`.
using SubjectParts = std::tuple<std::string, std::string, std::string, std::string>;

/// `function`, run without the GIL. It raises its error as a PlanError.
template <typename Result, typename... Arguments>
auto released(Expected<Result> (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    return withoutGil(kPlanError, [&] { return function(arguments...); });
  };
}

/// The class of a value that is stored as JSON.
template <typename Document>
nb::class_<Document> defineDocument(nb::module_ &module, const char *name) {
  using namespace nb::literals;
  auto parse = [](const nb::bytes &json, const std::string &name) {
    std::string_view text(json.c_str(), json.size());
    return withoutGil(kPlanError, [&] { return Document::parse(text, name); });
  };
  auto load = [](const std::string &path) {
    return withoutGil("FileError", [&] { return Document::load(path); });
  };
  return nb::class_<Document>(module, name)
      .def_static("parse", parse, "json"_a, "name"_a)
      .def_static("load", load, "path"_a)
      .def("to_json", [](const Document &self) { return decode(self.toJson()); });
}

/// Asks Python whether a search may go on.
using Guard = std::function<bool(const std::function<bool()> &)>;

/// Calls `search` with a Guard, and without the GIL. Python also runs the handlers of signals when
/// it is asked. What it raises ends the search, and waits until that has returned, since no
/// exception may pass through the library.
template <typename Search>
auto runWatched(const Search &search) {
  std::exception_ptr raised;
  Guard guard = [&](const std::function<bool()> &ask) {
    try {
      return !raised && ask();
    } catch (const std::exception &) {
      raised = std::current_exception();
      return false;
    }
  };
  auto result = [&] {
    ReleasedGil released;
    return search(guard);
  }();
  if (raised)
    std::rethrow_exception(raised);
  if (!result.ok())
    raise(kPlanError, result.error());
  return std::move(*result);
}

/// A method that gives what `write` makes of its object and a subject.
template <typename Result>
auto report(std::string (*write)(const Result &, const planner::Subject &)) {
  return [write](const Result &self, const SubjectParts &subject) {
    return decode(write(self, std::make_from_tuple<planner::Subject>(subject)));
  };
}

void definePlacements(nb::module_ &module);
void defineStrategies(nb::module_ &module);
void defineMeasurements(nb::module_ &module);
void defineSearches(nb::module_ &module);

} // namespace meshfuse::python

#endif // MESHFUSE_PYTHON_PLANNING_H
