// Runs an executable on inputs from files or at random.

#include "Options.h"
#include "meshfuse/Executable/Format.h"
#include "meshfuse/Runtime/Executor.h"
#include "meshfuse/Runtime/TensorFiles.h"
#include "meshfuse/Support/File.h"

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <set>

namespace meshfuse {
namespace {

bool isPlainFileName(const std::string &name) {
  constexpr size_t kLongest = 200;
  return !name.empty() && name.size() <= kLongest && name[0] != '.' &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) || c == '_' || c == '-' || c == '.';
         });
}

/// A result goes by its mf.name, unless that would put it outside the folder or on top of another.
std::vector<std::string> resultNames(const Executable &executable) {
  std::vector<std::string> numbered;
  std::vector<std::string> named;
  for (uint32_t tensor : executable.results) {
    const std::string &name = executable.tensors[tensor].name;
    numbered.push_back(concat("result", numbered.size()));
    named.push_back(isPlainFileName(name) ? name : numbered.back());
  }
  return std::set(named.begin(), named.end()).size() == named.size() ? named : numbered;
}

Status createDirectory(const std::string &path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  if (problem)
    return Error("cannot create the folder ", path, ": ", problem.message());
  return {};
}

/// Writes `result` whole or, if processes share the devices, this one's shards. Returns the paths.
Expected<std::string> writeResult(const Array &result, const std::string &stem) {
  if (!result.platform().options().processes) {
    MF_ASSIGN(HostTensor whole, result.assemble());
    MF_TRY(writeNpy(stem + ".npy", whole));
    return stem + ".npy";
  }
  std::string paths;
  for (DeviceId device : result.devices()) {
    std::string path = concat(stem, ".device", device, ".npy");
    MF_ASSIGN(HostTensor shard, result.readShard(device));
    MF_TRY(writeNpy(path, shard));
    paths += paths.empty() ? path : ", " + path;
  }
  return paths.empty() ? "other processes" : paths;
}

/// "trace.json", or "trace.rank1.json" for one of several processes.
std::string tracePathOf(const RunOptions &options) {
  std::filesystem::path path = options.tracePath;
  if (options.rank)
    path.replace_extension(concat(".rank", *options.rank, path.extension().string()));
  return path;
}

Status reportResults(const Executable &executable, std::span<const Array> results,
                     const std::string &directory) {
  std::vector<std::string> names = resultNames(executable);
  for (size_t index = 0; index < results.size(); ++index) {
    const TensorLayout &layout = results[index].layout();
    std::string line = concat(names[index], ": ", describeType(layout.type, layout.shape));
    if (!directory.empty()) {
      std::string stem = std::filesystem::path(directory) / names[index];
      MF_ASSIGN(std::string paths, writeResult(results[index], stem));
      line += " in " + paths;
    }
    std::cout << line << '\n';
  }
  return {};
}

Status benchmark(Executor &executor, std::span<const Array> inputs, int runs) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> milliseconds;
  for (int run = 0; run < runs; ++run) {
    Clock::time_point begin = Clock::now();
    MF_TRY(executor.run(inputs));
    milliseconds.push_back(std::chrono::duration<double, std::milli>(Clock::now() - begin).count());
  }
  std::ranges::sort(milliseconds);
  double median = (milliseconds[(runs - 1) / 2] + milliseconds[runs / 2]) / 2;
  std::cout << std::fixed << std::setprecision(4) << "median " << median << " ms, min "
            << milliseconds[0] << " ms, over " << runs << (runs == 1 ? " run\n" : " runs\n");
  return {};
}

Expected<std::unique_ptr<Executor>> loadProgram(const RunOptions &options) {
  MF_ASSIGN(Executable executable, load(options.program));
  MF_ASSIGN(Platform platform, Platform::create(executable.target, options.platform));
  Expected<std::unique_ptr<Executor>> executor = Executor::load(platform, std::move(executable));
  return executor.ok() ? std::move(executor) : executor.error().at(options.program);
}

/// Returns the inputs of a run. The files, and the weights that runs do not read, are let go.
Expected<std::vector<Array>> bindArguments(Executor &executor, const ArgumentSources &sources) {
  MF_ASSIGN(std::vector<BoxReader> readers, gatherArguments(executor.executable(), sources));
  MF_ASSIGN(DistributedArguments arguments,
            distributeArguments(executor.platform(), executor.executable(), readers));
  MF_TRY(executor.bind(arguments.weights));
  return std::move(arguments.inputs);
}

Status run(const RunOptions &options) {
  MF_ASSIGN(std::unique_ptr<Executor> executor, loadProgram(options));
  MF_ASSIGN(std::vector<Array> inputs, bindArguments(*executor, options.arguments));
  if (!options.outputDirectory.empty())
    MF_TRY(createDirectory(options.outputDirectory));
  // The results are the first run's, since later ones change state. The trace is the last run's.
  Trace trace;
  Trace *wanted = options.tracePath.empty() ? nullptr : &trace;
  bool isOnlyRun = options.benchmarkRuns == 0;
  MF_ASSIGN(std::vector<Array> results, executor->run(inputs, isOnlyRun ? wanted : nullptr));
  MF_TRY(reportResults(executor->executable(), results, options.outputDirectory));
  results.clear();
  if (!isOnlyRun)
    MF_TRY(benchmark(*executor, inputs, options.benchmarkRuns));
  if (!isOnlyRun && wanted)
    MF_TRY(executor->run(inputs, wanted));
  return wanted ? writeFile(tracePathOf(options), toChromeTrace(trace)) : Status();
}

} // namespace
} // namespace meshfuse

int main(int argc, char **argv) {
  using namespace meshfuse;
  Expected<RunOptions> options = parseRunOptions({argv + 1, argv + argc});
  if (!options.ok()) {
    std::cerr << "meshfuse-run: error: " << options.error().message()
              << "\nSee meshfuse-run --help.\n";
    return 2;
  }
  if (options->wantsHelp) {
    std::cout << runHelp();
    return 0;
  }
  if (Status status = run(*options); !status.ok()) {
    std::cerr << "meshfuse-run: error: " << status.error().message() << '\n';
    return 1;
  }
  return 0;
}
