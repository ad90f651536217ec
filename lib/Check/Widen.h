// Between the bytes of a HostTensor and the numbers of a reference tensor. Both ways are exact.

#ifndef MESHFUSE_LIB_CHECK_WIDEN_H
#define MESHFUSE_LIB_CHECK_WIDEN_H

#include "meshfuse/Reference/Tensor.h"
#include "meshfuse/Runtime/HostTensor.h"

namespace meshfuse::check {

Expected<reference::Tensor> widen(const HostTensor &tensor);
Expected<HostTensor> pack(const reference::Tensor &tensor);

/// The shortest digits that tell `element` from its neighbours in f64, or in f32 for other floats.
std::string describeElement(reference::Element element, ElementType type);

} // namespace meshfuse::check

#endif // MESHFUSE_LIB_CHECK_WIDEN_H
