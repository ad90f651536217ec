// What the files of meshfuse._core share. The module is private: the package checks what users give
// it and documents the result. This is the only code that throws, and only to reach Python.

#ifndef MESHFUSE_PYTHON_BINDINGS_H
#define MESHFUSE_PYTHON_BINDINGS_H

#include "meshfuse/Layout/Mesh.h"
#include "meshfuse/Runtime/HostTensor.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace meshfuse::python {

namespace nb = nanobind;

/// Messages quote files and programs, whose bytes need not be UTF-8.
nb::str decode(std::string_view text);

/// Raises the class `kind` of meshfuse.errors.
[[noreturn]] void raise(const char *kind, const Error &error);

/// Lets other Python threads run while it exists.
class ReleasedGil {
public:
  ReleasedGil() : thread(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil &) = delete;
  ReleasedGil &operator=(const ReleasedGil &) = delete;
  ~ReleasedGil();

private:
  PyThreadState *thread;
};

/// Calls `work` while other Python threads run. Gives its value, or raises its error as `kind`.
template <typename Work>
auto withoutGil(const char *kind, const Work &work) {
  auto outcome = [&] {
    ReleasedGil released;
    return work();
  }();
  if (!outcome.ok())
    raise(kind, outcome.error());
  if constexpr (!std::is_same_v<decltype(outcome), Status>)
    return std::move(*outcome);
}

/// The name and the size of each axis of a mesh.
using AxisSizes = std::vector<std::pair<std::string, int64_t>>;

std::vector<MeshAxis> toAxes(const AxisSizes &sizes);
AxisSizes describeAxes(const Mesh &mesh);

/// Layouts, arrays, and memory that Python lends or borrows.
void defineArrays(nb::module_ &module);
void defineCheckpoints(nb::module_ &module);
void definePlanning(nb::module_ &module);
void defineProfiles(nb::module_ &module);
void defineSchedules(nb::module_ &module);

/// `tensor` as a read-only ndarray, which keeps it alive.
nb::ndarray<nb::numpy, nb::ro> lendReadOnly(const HostTensor &tensor);

} // namespace meshfuse::python

#endif // MESHFUSE_PYTHON_BINDINGS_H
