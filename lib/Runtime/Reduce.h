// The arithmetic of reductions on the host.

#ifndef MESHFUSE_LIB_RUNTIME_REDUCE_H
#define MESHFUSE_LIB_RUNTIME_REDUCE_H

#include "meshfuse/Layout/ElementType.h"

#include <array>
#include <cstddef>
#include <span>

namespace meshfuse::runtime {

/// Combines `count` aligned elements from `offset` bytes into each of two or more `sources`, from
/// first to last, so that equal sources give equal bits. Halves are rounded once, at the end.
void reduceRow(ElementType type, Reduction kind, std::byte *target,
               std::span<const std::byte *const> sources, int64_t offset, int64_t count);

/// The bytes of the element that `kind` leaves every other unchanged with.
std::array<std::byte, 8> identityOf(ElementType type, Reduction kind);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_REDUCE_H
