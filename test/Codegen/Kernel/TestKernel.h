// Lowers one mf.kernel, written out by a test.

#ifndef MESHFUSE_TEST_CODEGEN_KERNEL_TESTKERNEL_H
#define MESHFUSE_TEST_CODEGEN_KERNEL_TESTKERNEL_H

#include "meshfuse/Codegen/LoopKernel.h"
#include "meshfuse/Executable/Executable.h"

namespace meshfuse::codegen {

/// Types are written without `tensor<>`: "4x8xf32". The mesh `@m` has an axis "x" of 4 devices, and
/// a type without a sharding is replicated on it.
struct TestKernel {
  /// The types of %a, %b, %c...
  std::vector<std::string> inputs;
  /// The types of %r0, %r1...
  std::vector<std::string> results;
  /// "maps [[0]] inner [1]".
  std::string space;
  /// Without the yield.
  std::string body;
  std::vector<DeviceId> devices = {0, 1, 2, 3};
  Target target = Target::CPU;
  /// Whether %r0 has the memory of %a.
  bool inPlace = false;

  /// The text of its LoopKernel; else "nothing", "product", "attention", or an error's message.
  std::string describe() const;
  std::optional<ProductKernel> product() const;
  std::optional<AttentionKernel> attention() const;
};

} // namespace meshfuse::codegen

#endif // MESHFUSE_TEST_CODEGEN_KERNEL_TESTKERNEL_H
