// Runs a case, and words its report.

#include "meshfuse/Check/Case.h"

#include "Addends.h"
#include "Widen.h"
#include "meshfuse/Executable/Report.h"
#include "meshfuse/Runtime/Arguments.h"
#include "meshfuse/Runtime/Executor.h"
#include "meshfuse/Runtime/Gather.h"
#include "meshfuse/Runtime/MpiGroup.h"
#include "meshfuse/Support/Memory.h"

#include <algorithm>
#include <iomanip>

namespace meshfuse::check {
namespace {

constexpr std::string_view kPassed = "passed\n";

/// The host's memory for the shards of the arguments and results, and for the copies in 8-byte
/// elements that it takes to make one argument's addends, or to judge one result.
int64_t hostDemand(const Platform &platform, const Executable &executable) {
  constexpr int64_t kWideCopies = 4;
  int64_t shards = 0;
  int64_t copies = 0;
  for (uint32_t index = 0; index < executable.tensors.size(); ++index) {
    const Tensor &tensor = executable.tensors[index];
    const Sharding &sharding = tensor.layout.sharding;
    for (DeviceId device : sharding.mesh.devices())
      if (platform.target() == Target::CPU && platform.isLocal(device))
        shards = addSizes(shards, tensor.layout.bytesOn(device));
    if (!sharding.isPartial() && std::ranges::count(executable.results, index) == 0)
      continue;
    int64_t count = kWideCopies + sharding.mesh.sizeOf(sharding.partialAxes);
    copies = std::max(copies, multiplySizes(elementCount(tensor.layout.shape), 8 * count));
  }
  return addSizes(shards, copies);
}

Expected<DistributedArguments> distribute(const Platform &platform, const Case &testCase,
                                          uint64_t seed) {
  const Executable &executable = *testCase.executable;
  DistributedArguments arguments;
  for (size_t i = 0; i < executable.arguments.size(); ++i) {
    const Tensor &tensor = executable.tensors[executable.arguments[i]];
    MF_ASSIGN(Array array, distributeWithRandomAddends(platform, testCase.arguments[i],
                                                       tensor.layout, seed + i));
    if (Status same = confirmReplicas(array); !same.ok())
      return same.error().at(describeArgument(executable, i));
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
  auto text = withPlainNumbers(std::ostringstream());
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

Status judgeResult(const Array &result, const Expectation &wanted, const std::string &name,
                   const RunOptions &options, Report &report) {
  Expected<double> error = compare(result, wanted);
  report.passed = report.passed && error.ok();
  report.text +=
      concat("  ", name, " (", describeType(wanted.tensor.type(), wanted.tensor.shape()), "): ",
             error.ok() && result.devices().empty() ? "held by other processes"
                                                    : describeOutcome(error, wanted),
             "\n");
  if (options.printShards) {
    MF_ASSIGN(std::string shards, describeShards(result));
    report.text += shards;
  }
  return {};
}

/// Compares the bytes that the transport counted in the latest run with the compiler's report.
Status judgeTraffic(const Executor &executor, const RunOptions &options, Report &report) {
  MF_ASSIGN(auto counted, gatherCounts(executor.platform(), executor.receivedBytes()));
  for (const DeviceReport &device : makeReport(executor.executable()).devices) {
    auto found = counted.find(device.device);
    if (found == counted.end())
      continue;
    bool agrees = found->second == device.receivedBytes;
    report.passed = report.passed && agrees;
    if (options.printBytes || !agrees)
      report.text +=
          concat("  device ", device.device, " received ", found->second, " bytes",
                 agrees ? "" : concat(": WRONG: the report says ", device.receivedBytes), "\n");
  }
  return {};
}

} // namespace

Expected<Report> runCase(const Platform &platform, const Case &testCase,
                         const RunOptions &options) {
  if (!testCase.executable)
    return Error("the case has no executable to run");
  MF_ASSIGN(auto executor, Executor::load(platform, *testCase.executable, options.customKernels));
  MF_TRY(checkHostHasRoom("the check", hostDemand(platform, *testCase.executable)));
  MF_ASSIGN(DistributedArguments arguments, distribute(platform, testCase, options.seed));
  MF_TRY(executor->bind(arguments.weights));

  Report report;
  for (size_t run = 0; run < testCase.runs.size(); ++run) {
    MF_ASSIGN(std::vector<Array> results, executor->run(arguments.inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      MF_ASSIGN(std::optional<Array> result, gatherOnFirst(results[i], Replicas::All));
      if (result)
        MF_TRY(judgeResult(*result, testCase.runs[run][i], describeResult(testCase, run, i),
                           options, report));
    }
  }
  MF_TRY(judgeTraffic(*executor, options, report));
  report.text.insert(0, report.passed ? kPassed : "FAILED\n");
  if (MpiGroup *group = MpiGroup::of(platform.options())) {
    MF_ASSIGN(report.text, group->broadcast(report.text, platform.options().timeout));
    report.passed = report.text.starts_with(kPassed);
  }
  return report;
}

} // namespace meshfuse::check
