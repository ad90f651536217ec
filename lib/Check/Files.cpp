// A case as a folder. `tolerances.txt` has a line for each run, with a number for each result. It
// is there only when the other files belong to the same case.

#include "meshfuse/Check/Case.h"

#include "meshfuse/Executable/Format.h"
#include "meshfuse/Runtime/TensorFiles.h"
#include "meshfuse/Support/File.h"

#include <filesystem>

namespace meshfuse::check {
namespace {

namespace fs = std::filesystem;

struct Paths {
  explicit Paths(const std::string &directory)
      : program(directory + "/program.mfx"), tensors(directory + "/tensors.safetensors"),
        tolerances(directory + "/tolerances.txt") {}

  std::string program;
  std::string tensors;
  std::string tolerances;
};

std::string argumentName(size_t argument) { return concat("argument", argument); }
std::string resultName(size_t run, size_t result) {
  return concat("run", run + 1, ".result", result);
}

class Loader {
public:
  Loader(const Paths &paths, const Executable &executable, NamedTensors tensors)
      : paths(paths), executable(executable), tensors(std::move(tensors)) {}

  Expected<HostTensor> loadArgument(size_t index) const {
    return find(argumentName(index), executable.arguments[index]);
  }

  Expected<std::vector<Expectation>> loadRun(size_t run, const std::string &line) const {
    auto tolerances = withPlainNumbers(std::istringstream(line));
    std::vector<Expectation> results;
    for (size_t i = 0; i < executable.results.size(); ++i) {
      double tolerance = 0;
      if (!(tolerances >> tolerance) || tolerance < 0)
        return Error(paths.tolerances, ":", run + 1, ": no tolerance for result ", i);
      MF_ASSIGN(HostTensor value, find(resultName(run, i), executable.results[i]));
      results.push_back({value, tolerance});
    }
    return results;
  }

private:
  /// The value that is saved as `name` for one of the executable's tensors.
  Expected<HostTensor> find(const std::string &name, uint32_t tensor) const {
    const TensorLayout &layout = executable.tensors[tensor].layout;
    auto found = tensors.find(name);
    if (found == tensors.end() || !found->second.ok() || found->second->type() != layout.type ||
        found->second->shape() != layout.shape)
      return Error(paths.tensors, ": has no tensor \"", name, "\" of ",
                   describeType(layout.type, layout.shape));
    return found->second;
  }

  const Paths &paths;
  const Executable &executable;
  NamedTensors tensors;
};

Status writeFiles(const Case &testCase, const Paths &paths) {
  std::map<std::string, HostTensor> tensors;
  for (size_t i = 0; i < testCase.arguments.size(); ++i)
    tensors.emplace(argumentName(i), testCase.arguments[i]);
  std::string tolerances;
  for (size_t run = 0; run < testCase.runs.size(); ++run) {
    for (size_t i = 0; i < testCase.runs[run].size(); ++i) {
      tensors.emplace(resultName(run, i), testCase.runs[run][i].tensor);
      tolerances += concat(i == 0 ? "" : " ", testCase.runs[run][i].tolerance);
    }
    tolerances += "\n";
  }
  if (testCase.executable)
    MF_TRY(save(*testCase.executable, paths.program));
  MF_TRY(writeSafetensors(paths.tensors, tensors));
  return writeFile(paths.tolerances, tolerances);
}

/// Moves the files `from` over the case at `to`. This needs no room on the disk.
std::error_code replaceFiles(const Paths &from, const Paths &to, bool hasProgram) {
  std::error_code failure;
  for (const std::string &path : {to.tolerances, to.program})
    if (!failure)
      fs::remove(path, failure);
  for (std::string Paths::*file : {&Paths::program, &Paths::tensors, &Paths::tolerances})
    if (!failure && (hasProgram || file != &Paths::program))
      fs::rename(from.*file, to.*file, failure);
  return failure;
}

} // namespace

Status saveCase(const Case &testCase, const std::string &directory) {
  // An earlier case stays until this one is whole.
  std::string staging = directory + "/.unfinished";
  std::error_code failure;
  fs::create_directories(staging, failure);
  if (failure)
    return Error(directory, ": ", failure.message());
  Status written = writeFiles(testCase, Paths(staging));
  if (written.ok())
    failure = replaceFiles(Paths(staging), Paths(directory), testCase.executable.has_value());
  // Then the staged files may be the only whole case.
  if (failure)
    return Error(directory, ": ", failure.message());
  fs::remove_all(staging, failure);
  return written;
}

Expected<Case> loadCase(const std::string &directory) {
  Paths paths(directory);
  Case testCase;
  MF_ASSIGN(testCase.executable, load(paths.program));
  MF_ASSIGN(NamedTensors tensors, readSafetensors(paths.tensors));
  Loader loader(paths, *testCase.executable, std::move(tensors));
  for (size_t i = 0; i < testCase.executable->arguments.size(); ++i) {
    MF_ASSIGN(HostTensor value, loader.loadArgument(i));
    testCase.arguments.push_back(value);
  }

  MF_ASSIGN(std::string tolerances, readFile(paths.tolerances));
  std::istringstream lines(tolerances);
  for (std::string line; std::getline(lines, line);) {
    MF_ASSIGN(auto results, loader.loadRun(testCase.runs.size(), line));
    testCase.runs.push_back(std::move(results));
  }
  if (testCase.runs.empty())
    return Error(paths.tolerances, ": lists no run");
  return testCase;
}

} // namespace meshfuse::check
