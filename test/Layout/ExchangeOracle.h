// Checks an exchange element by element, against ownership that is worked out without boxes.

#ifndef MESHFUSE_TEST_LAYOUT_EXCHANGEORACLE_H
#define MESHFUSE_TEST_LAYOUT_EXCHANGEORACLE_H

#include "meshfuse/Layout/Exchange.h"

namespace meshfuse::test {

/// The first promise of Exchange.h that `exchange` breaks, with its layouts; or an empty string.
std::string findFault(const Exchange &exchange);

} // namespace meshfuse::test

#endif // MESHFUSE_TEST_LAYOUT_EXCHANGEORACLE_H
