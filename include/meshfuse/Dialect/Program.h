// What makes a module a program: its entry point, and the attributes on it and its functions.

#ifndef MESHFUSE_DIALECT_PROGRAM_H
#define MESHFUSE_DIALECT_PROGRAM_H

#include "meshfuse/Dialect/Ops.h"

namespace meshfuse {

/// The newest version of the IR's syntax, and the one that a module without a version has.
constexpr int64_t kIrVersion = 1;
constexpr llvm::StringLiteral kMainName = "main";

namespace attr {

// Written by users; see the dialect's description.
constexpr llvm::StringLiteral kVersion = "mf.version";
constexpr llvm::StringLiteral kName = "mf.name";
constexpr llvm::StringLiteral kWeight = "mf.weight";
/// On an argument of `@main` whose stored layout the compiler chooses: its units may grow, and a
/// named weight that is only read in slices becomes an argument for each, as in "w[:,0:768]".
constexpr llvm::StringLiteral kAnyLayout = "mf.any_layout";
/// On an argument of any function. The compiler sets it on callees that update in place.
constexpr llvm::StringLiteral kAlias = "mf.alias";

// Written by passes.
/// On the function that runs when weights are bound: an i64 array that gives, for each of its
/// arguments, the argument of `@main` that it is.
constexpr llvm::StringLiteral kBind = "mf.bind";
/// On the last arguments of `@main`, which no caller gives: which result of that function it is.
constexpr llvm::StringLiteral kPrepared = "mf.prepared";
/// On the module: for each device class, an i32 array of its devices, ascending.
constexpr llvm::StringLiteral kClasses = "mf.classes";
/// On each op of a function's body: a BufferAttr for each result. Stored constants and views of
/// them have none. A result in the buffer of an operand is a view, or an update in place.
constexpr llvm::StringLiteral kBuffers = "mf.buffers";
/// On a call: the BufferAttr of the callee's scratch.
constexpr llvm::StringLiteral kScratch = "mf.scratch";
/// On a function: an i64 array with the size of its scratch for each class.
constexpr llvm::StringLiteral kScratchBytes = "mf.scratch_bytes";

} // namespace attr

/// Checks what no single op can: that `@main` exists, functions are one block of supported ops on
/// supported tensors, every sharding fits its mesh, and no call recurses. Emits one error.
mlir::LogicalResult verifyProgram(mlir::ModuleOp module);

/// The functions of a verified program, callees before their callers.
llvm::SmallVector<mlir::func::FuncOp> getFunctionsBottomUp(mlir::ModuleOp module);

/// The result that takes over the memory of `argument`, if any.
std::optional<unsigned> getAliasedResult(mlir::func::FuncOp function, unsigned argument);

/// "file:line:column" of the first file location in `location`; empty if it has none.
std::string describeLocation(mlir::Location location);

} // namespace meshfuse

#endif // MESHFUSE_DIALECT_PROGRAM_H
