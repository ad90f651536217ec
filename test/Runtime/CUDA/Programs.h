// Small CUDA executables, built by hand, and the platforms that tests run them on.

#ifndef MESHFUSE_TEST_RUNTIME_CUDA_PROGRAMS_H
#define MESHFUSE_TEST_RUNTIME_CUDA_PROGRAMS_H

#include "../../Layout/Layouts.h"
#include "meshfuse/Runtime/Executor.h"

#include <gtest/gtest.h>

namespace meshfuse::test {

/// The value of `outcome`. A test cannot go on without it.
template <typename T>
T must(Expected<T> outcome) {
  if (!outcome.ok()) {
    ADD_FAILURE() << outcome.error().message();
    std::abort();
  }
  return std::move(*outcome);
}

/// Adds steps to a main program. Each device is a class, and step `i` is at "test.mlir:i:1".
class ProgramBuilder {
public:
  explicit ProgramBuilder(int devices);

  BufferId input(const TensorLayout &layout, Role role = Role::Input);
  BufferId output(const TensorLayout &layout);
  BufferId scratch(const TensorLayout &layout);

  /// Starts the exchange from each first buffer to its second, and returns the step's index.
  uint32_t start(const std::vector<std::pair<BufferId, BufferId>> &items,
                 const std::vector<std::vector<int64_t>> &offsets = {});
  void wait(uint32_t start);
  /// A generated kernel on f32 shards: `to = from + 1`, by way of its workspace.
  void increment(BufferId from, BufferId to);
  void product(const ProductKernel &kernel, std::vector<BufferId> inputs, BufferId result);
  void custom(const std::string &name, BufferId from, BufferId to);

  Executable executable;

private:
  BufferId addBuffer(Buffer buffer, const TensorLayout &layout);
  uint32_t addStep(std::string name, decltype(Step::action) action);

  std::vector<TensorLayout> layouts;
};

/// Each element is converted from `value` of its row-major index.
HostTensor tensorOf(ElementType type, const Shape &shape,
                    const std::function<double(int64_t)> &value);
std::vector<double> valuesOf(const HostTensor &tensor);

Platform cudaPlatform(PlatformOptions options = {});

} // namespace meshfuse::test

#endif // MESHFUSE_TEST_RUNTIME_CUDA_PROGRAMS_H
