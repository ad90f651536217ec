// Tensors in .npy and safetensors files. Files are mapped, so only the parts that are used are
// read.

#ifndef MESHFUSE_RUNTIME_TENSORFILES_H
#define MESHFUSE_RUNTIME_TENSORFILES_H

#include "meshfuse/Runtime/HostTensor.h"

#include <map>

namespace meshfuse {

/// Reads versions 1 to 3, in either element order and either byte order. A 2-byte void, which is
/// how ml_dtypes saves it, is bf16.
Expected<HostTensor> readNpy(const std::string &path);
/// The file appears whole or not at all.
Status writeNpy(const std::string &path, const HostTensor &tensor);

/// A file may hold tensors of types that meshfuse lacks. Each of those has an error in its place.
using NamedTensors = std::map<std::string, Expected<HostTensor>>;

/// Reads a safetensors file or, if `path` ends in ".json", every file of a split checkpoint's
/// index.
Expected<NamedTensors> readSafetensors(const std::string &path);
/// The file appears whole or not at all.
Status writeSafetensors(const std::string &path, const std::map<std::string, HostTensor> &tensors);

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_TENSORFILES_H
