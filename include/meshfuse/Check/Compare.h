// Whether a distributed tensor is the one that was wanted.

#ifndef MESHFUSE_CHECK_COMPARE_H
#define MESHFUSE_CHECK_COMPARE_H

#include "meshfuse/Runtime/Array.h"

namespace meshfuse::check {

/// The relative error allowed in a float result that was rounded in `type` along the way; 0 for a
/// result that never was.
double toleranceOf(std::optional<ElementType> type);

/// One element may be off by this many times the tolerance.
constexpr double kWorstElementFactor = 4;

struct Expectation {
  HostTensor tensor;
  /// The relative error allowed. Integers are exact whatever this is.
  double tolerance = 0;
};

/// The relative error of `got`, or an Error that says where it is wrong. Addends are combined
/// first. With *typical* for the upper quartile of the wanted magnitudes that are finite and not
/// zero, `got` is right if:
///
/// - NaN and infinities are where they are wanted;
/// - each element is within `kWorstElementFactor * tolerance * max(|wanted|, typical)`;
/// - each shard's relative error is within the tolerance, where a shard counts as no smaller than
///   one of typical elements;
/// - the whole tensor's relative error is within the tolerance;
/// - replicas are equal bit for bit.
///
/// Zero equals minus zero. Unless the tolerance is 0, neighbouring subnormal numbers are equal too.
Expected<double> compare(const Array &got, const Expectation &wanted);

} // namespace meshfuse::check

#endif // MESHFUSE_CHECK_COMPARE_H
