// Builds executables by hand, and turns tensors into numbers and back.

#ifndef MESHFUSE_TEST_RUNTIME_BUILDER_H
#define MESHFUSE_TEST_RUNTIME_BUILDER_H

#include "meshfuse/Runtime/Executor.h"

#include <gmock/gmock.h>

namespace meshfuse::testing {

/// Ends the test program with the error's message, since the test cannot go on.
[[noreturn]] void giveUp(const Error &error);

template <typename T>
T must(Expected<T> outcome) {
  if (!outcome.ok())
    giveUp(outcome.error());
  return std::move(*outcome);
}

template <typename Outcome>
std::string errorOf(const Outcome &outcome) {
  return outcome.ok() ? "no error" : outcome.error().message();
}

/// The axes are named "a", "b"...
Mesh grid(const Shape &sizes, std::vector<DeviceId> devices = {});
/// `dims` has the axes that split each dimension: `{"ab", ""}`.
Sharding shard(const Mesh &mesh, const std::vector<std::string> &dims,
               const std::string &partial = "", Reduction kind = Reduction::Sum);

using Numbers = std::vector<double>;
HostTensor tensorOf(ElementType type, const Shape &shape, const Numbers &numbers);
Numbers numbersOf(const HostTensor &tensor);
Array arrayOf(const Platform &platform, const TensorLayout &layout, const Numbers &numbers);
/// `first`, `first + 1`...
Numbers counting(int64_t count, double first = 0);

/// Each device is a class of its own. Steps are located at "test.mlir:<their index>:1".
class Builder {
public:
  struct Value {
    BufferId buffer = 0;
    TensorLayout layout;
  };

  explicit Builder(int devices);

  Value tensor(Role role, const TensorLayout &layout, const std::string &name = "");
  Value scratch(const TensorLayout &layout);

  void compute(Kernel kernel, const std::vector<Value> &inputs, const Value &output,
               std::vector<Origin> origins = {});
  void custom(const std::string &name, const std::vector<Value> &inputs, const Value &output,
              const std::string &config = "");
  /// Each pair is a source and its target. Returns what `wait` takes.
  uint32_t start(const std::vector<std::pair<Value, Value>> &items, const Shape &offset = {});
  void wait(uint32_t start);
  void exchange(const Value &source, const Value &target) { wait(start({{source, target}})); }
  /// Makes the steps so far the bind program.
  void endBinding();

  std::unique_ptr<Executor> load(const Platform &platform, CustomKernels kernels = {}) const {
    return must(Executor::load(platform, executable, std::move(kernels)));
  }

  Executable executable;

private:
  Program &program() { return executable.programs.back(); }
  Value addBuffer(Buffer buffer, const TensorLayout &layout);
  uint32_t addStep(const std::string &name, decltype(Step::action) action);
};

Platform cpuPlatform(PlatformOptions options = {});

/// A custom kernel on f32 whose output is the sum of its inputs, plus the number in its config.
Status addKernel(const CustomCall &call);

} // namespace meshfuse::testing

#endif // MESHFUSE_TEST_RUNTIME_BUILDER_H
