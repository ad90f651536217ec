// Proves that an executable is safe to run, so that the executor need not check it again.

#ifndef MESHFUSE_EXECUTABLE_VERIFIER_H
#define MESHFUSE_EXECUTABLE_VERIFIER_H

#include "meshfuse/Executable/Executable.h"

namespace meshfuse {

/// Checks that every index is in range, that the steps' declared memory is in bounds and free of
/// races, and that communications match and cannot deadlock. docs/formats.md lists the rules.
/// The machine code in `Executable::code` is trusted.
///
/// Steps are checked once for each class, not for each device.
Status verify(const Executable &executable);

} // namespace meshfuse

#endif // MESHFUSE_EXECUTABLE_VERIFIER_H
