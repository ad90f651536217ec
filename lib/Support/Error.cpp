#include "meshfuse/Support/Error.h"

namespace meshfuse {

Error Error::at(const std::string &place) const {
  return place.empty() ? *this : Error(place, ": ", text);
}

} // namespace meshfuse
