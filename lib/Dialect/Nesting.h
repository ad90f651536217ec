// Bounds how deep a program's text nests. MLIR's parser, printer and walks recurse without a limit,
// and would overflow the stack.

#ifndef MESHFUSE_LIB_DIALECT_NESTING_H
#define MESHFUSE_LIB_DIALECT_NESTING_H

#include "meshfuse/Support/Error.h"

#include "llvm/ADT/StringRef.h"

namespace meshfuse {

/// Fails at the first place of `text` that is past a limit, and leaves all other faults to the
/// parser. `name` stands for the file in the message.
Status checkNesting(llvm::StringRef text, const std::string &name);

} // namespace meshfuse

#endif // MESHFUSE_LIB_DIALECT_NESTING_H
