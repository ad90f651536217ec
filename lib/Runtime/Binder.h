// What an executor keeps from one run to the next: its constants, the weights that runs read, and
// the tensors that the bind program prepares from weights.

#ifndef MESHFUSE_LIB_RUNTIME_BINDER_H
#define MESHFUSE_LIB_RUNTIME_BINDER_H

#include "Backend.h"
#include "Dataflow.h"
#include "MemoryLedger.h"

#include <set>

namespace meshfuse::runtime {

/// Used by one thread at a time.
class Binder {
public:
  /// `arrays` is the executor's table, by tensor, in which the binder puts what it makes. `devices`
  /// are the executable's local devices, ascending. All of the arguments outlive the binder.
  Binder(const Platform &platform, const Executable &executable, LoadedCode &code,
         std::span<const DeviceId> devices, std::span<std::optional<Array>> arrays);

  /// Makes the constants. A program without weights is bound at once.
  Status load();
  /// The numbers of the arguments that are weights, ascending.
  std::span<const size_t> weightArguments() const { return weights; }
  /// Does the work that depends on `arguments`, whose new values are in the table, as far as its
  /// other weights are there too. Then drops the weights that nothing will read.
  Status bind(std::span<const size_t> arguments);
  /// Says what a run would lack.
  Status checkBound() const;

private:
  Status freeze(uint32_t tensor, const Array &array);
  Status runReadyTasks();
  Status runSteps(std::vector<int64_t> positions);
  void dropUnneededWeights();

  const Platform &platform;
  const Executable &executable;
  LoadedCode &code;
  std::span<const DeviceId> devices;
  std::span<std::optional<Array>> arrays;
  MemoryLedger::Owner owner;

  std::vector<size_t> weights;
  std::vector<BindTask> tasks;
  /// By tensor: whether a run on any device, local or not, needs it.
  std::vector<bool> readByRuns;
  /// By tensor: whether a weight has been given.
  std::vector<bool> isGiven;
  /// Those that have yet to run on the latest weights.
  std::set<size_t> pendingTasks;
  /// The constants and the prepared tensors, which other executors may hold too.
  std::map<uint32_t, std::shared_ptr<const FrozenArray>> frozen;
};

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_BINDER_H
