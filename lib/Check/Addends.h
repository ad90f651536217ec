// Partial arguments that put every device to the test.

#ifndef MESHFUSE_LIB_CHECK_ADDENDS_H
#define MESHFUSE_LIB_CHECK_ADDENDS_H

#include "meshfuse/Runtime/Array.h"

namespace meshfuse::check {

/// Like `Array::distribute`, but under a partial sharding every device gets a random addend rather
/// than the identity. The addends reduce to exactly `tensor`.
Expected<Array> distributeWithRandomAddends(const Platform &platform, const HostTensor &tensor,
                                            const TensorLayout &layout, uint64_t seed);

} // namespace meshfuse::check

#endif // MESHFUSE_LIB_CHECK_ADDENDS_H
