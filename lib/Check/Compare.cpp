// Compares each shard with its box of the wanted tensor, then replicas with each other.

#include "meshfuse/Check/Compare.h"

#include "Shards.h"
#include "Widen.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace meshfuse::check {
namespace {

using reference::Element;

/// Squares of doubles overflow a double.
struct SquareSums {
  long double error = 0;
  long double wanted = 0;

  double relativeError() const {
    return error == 0 ? 0 : static_cast<double>(std::sqrt(error / wanted));
  }
};

double smallestSubnormal(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return 0x1p-149;
  case ElementType::F16:
    return 0x1p-24;
  case ElementType::BF16:
    return 0x1p-133;
  default:
    return 0x1p-1074;
  }
}

/// Unlike a mean, a quartile is not moved by a few huge elements, which would hide errors in the
/// others.
double findTypicalMagnitude(const reference::Tensor &tensor) {
  std::vector<double> magnitudes;
  if (isFloat(tensor.type))
    for (Element element : tensor.elements)
      if (std::isfinite(element.real()) && element.real() != 0)
        magnitudes.push_back(std::fabs(element.real()));
  if (magnitudes.empty())
    return 0;
  auto quartile = magnitudes.begin() + (std::ssize(magnitudes) - 1) * 3 / 4;
  std::ranges::nth_element(magnitudes, quartile);
  return *quartile;
}

/// The global index of the element that is `offset` elements into `box`.
std::string describeIndex(const Box &box, int64_t offset) {
  std::vector<int64_t> index(box.dims.size());
  for (size_t dim = index.size(); dim-- > 0; offset /= box.dims[dim].size())
    index[dim] = box.dims[dim].begin + offset % box.dims[dim].size();
  return toString(index);
}

/// The rules for the numbers of one tensor.
class Judge {
public:
  Judge(const reference::Tensor &wanted, double tolerance)
      : type(wanted.type), tolerance(tolerance), typical(findTypicalMagnitude(wanted)),
        ignored(tolerance == 0 ? 0 : smallestSubnormal(type)) {}

  /// Names the element that is furthest off, if any is wrong.
  Expected<SquareSums> judgeShard(const reference::Tensor &got, const reference::Tensor &wanted,
                                  const Box &box) const {
    SquareSums sums;
    int64_t wrong = 0;
    int64_t worst = 0;
    double worstError = 0;
    for (int64_t i = 0; i < std::ssize(got.elements); ++i) {
      double error = distance(got.elements[i], wanted.elements[i]);
      double magnitude = magnitudeOf(wanted.elements[i]);
      sums.error += square(error);
      sums.wanted += square(magnitude);
      if (error <= kWorstElementFactor * tolerance * std::max(magnitude, typical))
        continue;
      ++wrong;
      if (error > worstError)
        std::tie(worst, worstError) = std::pair(i, error);
    }
    if (wrong > 0)
      return Error("index ", describeIndex(box, worst), ": got ",
                   describeElement(got.elements[worst], type), ", wanted ",
                   describeElement(wanted.elements[worst], type), " (", wrong, " of the shard's ",
                   got.elements.size(), " elements wrong)");
    MF_TRY(judgeNorm({sums.error, std::max(sums.wanted, square(typical) * box.volume())}));
    return sums;
  }

  Status judgeNorm(const SquareSums &sums) const {
    if (sums.relativeError() > tolerance)
      return Error("relative error ", sums.relativeError(), " is above the tolerance ", tolerance);
    return {};
  }

private:
  static long double square(long double value) { return value * value; }

  double magnitudeOf(Element element) const {
    return isFloat(type) && std::isfinite(element.real()) ? std::fabs(element.real()) : 0;
  }

  /// Infinite if no tolerance could excuse it.
  double distance(Element got, Element wanted) const {
    if (!isFloat(type))
      return got.integer() == wanted.integer() ? 0 : HUGE_VAL;
    if (got.real() == wanted.real() || (std::isnan(got.real()) && std::isnan(wanted.real())))
      return 0;
    double difference = std::fabs(got.real() - wanted.real());
    if (std::isnan(difference))
      return HUGE_VAL;
    return difference <= ignored ? 0 : difference;
  }

  ElementType type;
  double tolerance;
  double typical;
  double ignored;
};

/// The value of one box on one replica.
struct Combined {
  reference::Tensor value;
  /// "device 1", or "the sum of devices 1, 3".
  std::string place;
};

/// `positions` hold the addends of one box.
Expected<Combined> combineAddends(const Array &array, const std::vector<int64_t> &positions) {
  const Sharding &sharding = array.layout().sharding;
  if (std::ssize(positions) != sharding.mesh.sizeOf(sharding.partialAxes))
    return Error("its addends cannot be combined, because other processes hold some of them");
  DeviceId first = sharding.mesh.devices()[positions[0]];
  MF_ASSIGN(HostTensor firstShard, array.readShard(first));
  MF_ASSIGN(reference::Tensor value, widen(firstShard));
  if (positions.size() == 1)
    return Combined{std::move(value), concat("device ", first)};

  std::string place = concat("the ", nameOf(sharding.partialKind), " of devices ", first);
  for (int64_t position : std::span(positions).subspan(1)) {
    DeviceId device = sharding.mesh.devices()[position];
    MF_ASSIGN(HostTensor shard, array.readShard(device));
    MF_ASSIGN(reference::Tensor addend, widen(shard));
    for (size_t i = 0; i < value.elements.size(); ++i)
      value.elements[i] =
          combine(sharding.partialKind, value.type, value.elements[i], addend.elements[i]);
    place += concat(", ", device);
  }
  for (Element &element : value.elements)
    element = narrow(element, value.type);
  return Combined{std::move(value), place};
}

/// The local positions of `array`, in groups that differ only along `axes`.
std::map<int64_t, std::vector<int64_t>> groupAlong(const Array &array, std::span<const int> axes) {
  const Mesh &mesh = array.layout().sharding.mesh;
  std::map<int64_t, std::vector<int64_t>> groups;
  for (DeviceId device : array.devices()) {
    int64_t position = *mesh.positionOf(device);
    groups[firstAlong(mesh, axes, position)].push_back(position);
  }
  return groups;
}

Status compareBits(const Array &array, DeviceId first, DeviceId other) {
  MF_ASSIGN(HostTensor a, array.readShard(first));
  MF_ASSIGN(HostTensor b, array.readShard(other));
  int64_t byte = std::mismatch(a.data(), a.data() + a.bytes(), b.data()).first - a.data();
  if (byte == a.bytes())
    return {};
  int64_t offset = byte / byteWidth(a.type());
  MF_ASSIGN(reference::Tensor wideA, widen(a));
  MF_ASSIGN(reference::Tensor wideB, widen(b));
  return Error("replicas differ at index ", describeIndex(*array.layout().boxOn(first), offset),
               ": device ", first, " has ", describeElement(wideA.elements[offset], a.type()),
               ", and device ", other, " has ", describeElement(wideB.elements[offset], a.type()));
}

Status compareReplicas(const Array &array) {
  const Sharding &sharding = array.layout().sharding;
  const std::vector<DeviceId> &devices = sharding.mesh.devices();
  for (const auto &[first, replicas] : groupAlong(array, sharding.replicaAxes()))
    for (int64_t other : std::span(replicas).subspan(1))
      MF_TRY(compareBits(array, devices[replicas[0]], devices[other]));
  return {};
}

} // namespace

double toleranceOf(std::optional<ElementType> type) {
  if (type == ElementType::F64)
    return 1e-12;
  if (type == ElementType::F32)
    return 1e-5;
  if (type == ElementType::F16)
    return 2e-3;
  return type == ElementType::BF16 ? 1.6e-2 : 0;
}

Expected<double> compare(const Array &got, const Expectation &wanted) {
  const TensorLayout &layout = got.layout();
  if (layout.type != wanted.tensor.type() || layout.shape != wanted.tensor.shape())
    return Error("got a tensor of ", describeType(layout.type, layout.shape), ", wanted one of ",
                 describeType(wanted.tensor.type(), wanted.tensor.shape()));
  MF_ASSIGN(reference::Tensor whole, widen(wanted.tensor));
  Judge judge(whole, wanted.tolerance);

  // Every box has as many replicas as any other, so counting them all leaves the ratio as it is.
  SquareSums total;
  for (const auto &[first, positions] : groupAlong(got, layout.sharding.partialAxes)) {
    Box box = *layout.boxOn(layout.sharding.mesh.devices()[first]);
    MF_ASSIGN(Combined shard, combineAddends(got, positions));
    MF_ASSIGN(reference::Tensor wantedShard, widen(wanted.tensor.slice(box)));
    Expected<SquareSums> sums = judge.judgeShard(shard.value, wantedShard, box);
    if (!sums.ok())
      return sums.error().at(shard.place);
    total = {total.error + sums->error, total.wanted + sums->wanted};
  }
  MF_TRY(judge.judgeNorm(total));
  MF_TRY(compareReplicas(got));
  return total.relativeError();
}

} // namespace meshfuse::check
