// Runs a case, and words its report.

#include "meshfuse/Check/Case.h"

#include "Addends.h"
#include "Widen.h"
#include "meshfuse/Runtime/Arguments.h"
#include "meshfuse/Runtime/Executor.h"

#include <iomanip>

namespace meshfuse::check {
namespace {

Expected<DistributedArguments> distribute(const Platform &platform, const Case &testCase,
                                          uint64_t seed) {
  const Executable &executable = *testCase.executable;
  DistributedArguments arguments;
  for (size_t i = 0; i < executable.arguments.size(); ++i) {
    const Tensor &tensor = executable.tensors[executable.arguments[i]];
    MF_ASSIGN(Array array, distributeWithRandomAddends(platform, testCase.arguments[i],
                                                       tensor.layout, seed + i));
    (tensor.role == Role::Weight ? arguments.weights : arguments.inputs).push_back(array);
  }
  return arguments;
}

/// `result 0 "logits"`, after `run 2, ` if there are several runs.
std::string describeResult(const Case &testCase, size_t run, size_t result) {
  const Executable &executable = *testCase.executable;
  const std::string &name = executable.tensors[executable.results[result]].name;
  return concat(testCase.runs.size() > 1 ? concat("run ", run + 1, ", ") : "", "result ", result,
                name.empty() ? "" : " \"" + name + "\"");
}

std::string describeOutcome(const Expected<double> &error, const Expectation &wanted) {
  if (!error.ok())
    return "WRONG: " + error.error().message();
  if (!isFloat(wanted.tensor.type()) || wanted.tolerance == 0)
    return "exact";
  return concat(std::setprecision(2), "relative error ", *error, " (tolerance ", wanted.tolerance,
                ")");
}

/// A line for each device: `device 1 [2:4]: 2 3`.
Expected<std::string> describeShards(const Array &array) {
  std::ostringstream text;
  for (DeviceId device : array.devices()) {
    text << "    device " << device << " [";
    const char *separator = "";
    Box box = *array.layout().boxOn(device);
    for (Interval interval : box.dims)
      text << std::exchange(separator, ", ") << interval.begin << ":" << interval.end;
    text << "]:";
    MF_ASSIGN(HostTensor shard, array.readShard(device));
    MF_ASSIGN(reference::Tensor wide, widen(shard));
    for (reference::Element element : wide.elements)
      text << " " << describeElement(element, wide.type);
    text << "\n";
  }
  return text.str();
}

} // namespace

Expected<Report> runCase(const Platform &platform, const Case &testCase,
                         const RunOptions &options) {
  if (!testCase.executable)
    return Error("the case has no executable to run");
  MF_ASSIGN(auto executor, Executor::load(platform, *testCase.executable, options.customKernels));
  MF_ASSIGN(DistributedArguments arguments, distribute(platform, testCase, options.seed));
  MF_TRY(executor->bind(arguments.weights));

  Report report;
  for (size_t run = 0; run < testCase.runs.size(); ++run) {
    MF_ASSIGN(std::vector<Array> results, executor->run(arguments.inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      const Expectation &wanted = testCase.runs[run][i];
      Expected<double> error = compare(results[i], wanted);
      report.passed = report.passed && error.ok();
      report.text +=
          concat("  ", describeResult(testCase, run, i), " (",
                 describeType(wanted.tensor.type(), wanted.tensor.shape()), "): ",
                 error.ok() && results[i].devices().empty() ? "held by other processes"
                                                            : describeOutcome(error, wanted),
                 "\n");
      if (options.printShards) {
        MF_ASSIGN(std::string shards, describeShards(results[i]));
        report.text += shards;
      }
    }
  }
  report.text.insert(0, report.passed ? "passed\n" : "FAILED\n");
  return report;
}

} // namespace meshfuse::check
