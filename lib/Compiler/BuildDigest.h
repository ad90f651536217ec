// Defined in a file that cmake/WriteBuildDigest.cmake generates.

#ifndef MESHFUSE_LIB_COMPILER_BUILDDIGEST_H
#define MESHFUSE_LIB_COMPILER_BUILDDIGEST_H

namespace meshfuse {

/// The version, and a digest of this layer's sources and of every library below it.
const char *getBuildDigest();

} // namespace meshfuse

#endif // MESHFUSE_LIB_COMPILER_BUILDDIGEST_H
