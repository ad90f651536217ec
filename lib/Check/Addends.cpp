// Splits each element into addends, by taking random parts from it that leave an exact rest.

#include "Addends.h"

#include "Shards.h"
#include "Widen.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace meshfuse::check {
namespace {

using reference::Element;
using reference::identityOf;

struct Parts {
  Element part;
  Element rest;
};

class Splitter {
public:
  Splitter(Reduction reduction, ElementType type, uint64_t seed)
      : reduction(reduction), type(type), random(seed) {}

  /// Sets element `index` of all `addends`, so that they reduce to `value`.
  void spread(Element value, size_t index, std::span<reference::Tensor> addends) {
    // The last to be served holds the rest, so that role must go round.
    size_t first = random() % addends.size();
    for (size_t served = 1; served < addends.size(); ++served) {
      Parts parts = split(value);
      addends[(first + served) % addends.size()].elements[index] = parts.part;
      value = parts.rest;
    }
    addends[first].elements[index] = value;
  }

private:
  Parts split(Element value) {
    Parts parts = propose(value);
    parts = {narrow(parts.part, type), narrow(parts.rest, type)};
    Element again = narrow(combine(reduction, type, parts.part, parts.rest), type);
    bool isExact = again.integer() == value.integer() || (isFloat(type) && isNaN(value, again));
    return isExact ? parts : Parts{identityOf(reduction, type), value};
  }

  static bool isNaN(Element a, Element b) { return std::isnan(a.real()) && std::isnan(b.real()); }

  /// May be wrong, as when a part is larger than the maximum that it must leave.
  Parts propose(Element value) {
    if (type == ElementType::I1 || reduction == Reduction::Max || reduction == Reduction::Min)
      return {isFloat(type) ? Element(uniform(-2, 2)) : Element(integer(-8, 8)), value};
    if (!isFloat(type)) {
      auto bits = static_cast<uint64_t>(value.integer());
      if (reduction == Reduction::Sum) {
        uint64_t part = random();
        return {Element(static_cast<int64_t>(part)), Element(static_cast<int64_t>(bits - part))};
      }
      int64_t factor = integer(1, 3);
      int64_t sign = integer(0, 1) * 2 - 1;
      uint64_t rest = static_cast<uint64_t>(value.integer() / factor) * static_cast<uint64_t>(sign);
      return {Element(factor * sign), Element(static_cast<int64_t>(rest))};
    }
    if (isExtreme(value.real()))
      return {identityOf(reduction, type), value};
    if (reduction == Reduction::Prod) {
      double factor = std::copysign(std::exp2(static_cast<double>(integer(-1, 1))), uniform(-1, 1));
      return {Element(factor), Element(value.real() / factor)};
    }
    // Floats within a factor of two of each other subtract exactly.
    Element part = narrow(Element(value.real() * uniform(0.5, 2)), type);
    return {part, Element(value.real() - part.real())};
  }

  /// Whether some order of combining the parts of `value` could overflow or underflow.
  bool isExtreme(double value) const {
    constexpr double kMargin = 64;
    auto scaled = [&](double factor) { return narrow(Element(value * factor), type).real(); };
    return !std::isfinite(scaled(kMargin)) || scaled(1 / kMargin) * kMargin != value;
  }

  // The standard's distributions differ between libraries; its generators do not.
  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
  }
  int64_t integer(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
  }

  Reduction reduction;
  ElementType type;
  std::mt19937_64 random;
};

} // namespace

Expected<Array> distributeWithRandomAddends(const Platform &platform, const HostTensor &tensor,
                                            const TensorLayout &layout, uint64_t seed) {
  const Sharding &sharding = layout.sharding;
  if (!sharding.isPartial())
    return Array::distribute(platform, tensor, sharding);

  MF_ASSIGN(reference::Tensor value, widen(tensor));
  std::vector<reference::Tensor> addends(sharding.mesh.sizeOf(sharding.partialAxes), value);
  Splitter splitter(sharding.partialKind, value.type, seed);
  for (size_t i = 0; i < value.elements.size(); ++i)
    splitter.spread(value.elements[i], i, addends);

  std::map<DeviceId, HostTensor> shards;
  for (int64_t position = 0; position < sharding.mesh.size(); ++position) {
    DeviceId device = sharding.mesh.devices()[position];
    if (!platform.isLocal(device))
      continue;
    int64_t rank = rankAlong(sharding.mesh, sharding.partialAxes, position);
    MF_ASSIGN(HostTensor addend, pack(addends[rank]));
    shards.emplace(device, addend.slice(*layout.boxOn(device)));
  }
  return Array::fromShards(platform, layout, shards);
}

} // namespace meshfuse::check
