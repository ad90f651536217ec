// The values of a program's arguments, from files or at random.

#ifndef MESHFUSE_RUNTIME_ARGUMENTS_H
#define MESHFUSE_RUNTIME_ARGUMENTS_H

#include "meshfuse/Runtime/Array.h"

namespace meshfuse {

struct ArgumentSources {
  /// Safetensors files, or their .json indexes, give the arguments that they name. The .npy files
  /// give the others, in order.
  std::vector<std::string> files;
  /// Makes the arguments that are still missing random.
  std::optional<uint64_t> randomSeed;

  /// "x.npy, w.safetensors and the seed 3", without the folders, which may differ among hosts.
  std::string describe() const;
};

/// A reader for each of `executable.arguments`, with types and shapes checked. Ask one for
/// `Box::whole(shape)` to get the whole tensor.
Expected<std::vector<BoxReader>> gatherArguments(const Executable &executable,
                                                 const ArgumentSources &sources);

/// Random elements that depend only on `seed`, `argument` and their global index. Integers are from
/// 0 to 7. Floats are uniform around 0. Their variance is 1 in a vector or in a first argument that
/// is no weight, and otherwise 1 over the longest side, so that chains of products stay finite.
BoxReader randomTensor(const Tensor &tensor, uint64_t seed, uint64_t argument);

/// What `Executor::bind` and `Executor::run` take.
struct DistributedArguments {
  std::vector<Array> weights;
  std::vector<Array> inputs;
};

/// Puts the tensor of each of `readers` where `executable` expects that argument. Processes
/// that MPI joins confirm that their replicas are equal.
Expected<DistributedArguments> distributeArguments(const Platform &platform,
                                                   const Executable &executable,
                                                   std::span<const BoxReader> readers);

/// Puts `tensor` where `executable` expects the argument with this number or `mf.name`.
Expected<Array> distributeArgument(const Platform &platform, const Executable &executable,
                                   size_t argument, const HostTensor &tensor);
Expected<Array> distributeArgument(const Platform &platform, const Executable &executable,
                                   std::string_view name, const HostTensor &tensor);

/// The type, shape and sharding of an argument, for `Array::zeros` and the like.
Expected<TensorLayout> argumentLayout(const Executable &executable, size_t argument);

/// The number of the argument whose `mf.name` is `name`.
Expected<size_t> findArgument(const Executable &executable, std::string_view name);

/// `argument 2 ("bias", at model.mlir:3:7)`.
std::string describeArgument(const Executable &executable, size_t argument);

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_ARGUMENTS_H
