#include "Packets.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>

namespace meshfuse::codegen::cuda {
namespace {

/// The largest power of two, up to `limit`, that divides `value`.
int64_t powerDividing(int64_t value, int64_t limit) {
  return int64_t(1) << std::countr_zero(uint64_t(value | limit));
}

/// The form of `sum + factor * term` in packets of `lanes`.
LaneForm addScaled(LaneForm sum, LaneForm term, int64_t factor, int64_t lanes) {
  // Steps stay small enough that no multiple of one overflows.
  int64_t step = 0;
  if (!sum.step || !term.step || llvm::MulOverflow(*term.step, factor, step) ||
      !llvm::isInt<48>(step))
    return {};
  return {*sum.step + step, std::min(sum.multiple, term.multiple * powerDividing(factor, lanes))};
}

} // namespace

PacketAnalysis::PacketAnalysis(const KernelAnalysis &analysis, int dim, int64_t lanes)
    : analysis(analysis), dim(dim), lanes(lanes) {
  for (NodeId id = 0; id < std::ssize(analysis.kernel().nodes); ++id) {
    const Node &node = analysis.node(id);
    ranges.push_back(node.type == ElementType::I64 ? findRange(node) : Range());
    forms.push_back(findForm(id));
  }
}

std::optional<int64_t> PacketAnalysis::constantOf(NodeId id) const {
  return ranges[id].low == ranges[id].high ? std::optional(ranges[id].low) : std::nullopt;
}

Range PacketAnalysis::findRange(const Node &node) const {
  if (node.opcode == Opcode::Constant)
    return {node.bits, node.bits};
  if (node.opcode == Opcode::Origin)
    return {0, analysis.kernel().originMultiples[node.slot] == 0 ? 0 : INT64_MAX};
  if (node.opcode == Opcode::Index)
    return Range::of(node.address, analysis.kernel().dims,
                     [&](NodeId term) { return ranges[term]; });
  if (node.operands.size() < 2)
    return {};
  const Range a = ranges[node.operands.end()[-2]];
  const Range b = ranges[node.operands.back()];
  const bool positive = a.low >= 0 && b.low > 0;
  switch (node.opcode) {
  case Opcode::Add:
    return addScaled(a, b, 1);
  case Opcode::Sub:
    return addScaled(a, b, -1);
  case Opcode::Mul:
    return b.low == b.high ? addScaled(Range{0, 0}, a, b.low) : Range();
  case Opcode::Div:
    if (b.low == b.high && b.low > 0)
      return {a.low / b.low, a.high / b.low};
    return {};
  case Opcode::Rem:
    return b.low > 0 ? Range{positive ? 0 : 1 - b.high, b.high - 1} : Range();
  case Opcode::Max:
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  case Opcode::Min:
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  case Opcode::Select:
    return {std::min(a.low, b.low), std::max(a.high, b.high)};
  default:
    return {};
  }
}

LaneForm PacketAnalysis::formOf(const Affine &address) const {
  LaneForm form{0, powerDividing(address.constant, lanes)};
  for (int d = 0; d < std::ssize(address.strides); ++d) {
    const LaneForm coordinate = d == dim && lanes > 1 ? LaneForm{1, lanes} : LaneForm{0, 1};
    form = addScaled(form, coordinate, address.strides[d], lanes);
  }
  for (auto [term, coefficient] : address.terms)
    form = addScaled(form, forms[term], coefficient, lanes);
  return form;
}

int64_t PacketAnalysis::alignmentOf(const Affine &address, NodeId mask) const {
  const LaneForm form = formOf(address);
  return form.step == 1 && (mask == kNoNode || forms[mask].isUniform()) ? form.multiple : 0;
}

/// Whether the lanes count up from a multiple of their number.
bool PacketAnalysis::isAlignedRamp(NodeId id) const {
  return forms[id].step == 1 && forms[id].multiple == lanes;
}

/// Whether a ramp is compared with a bound that falls between packets.
bool PacketAnalysis::comparesUniformly(const Node &node) const {
  if (node.opcode != Opcode::Lt && node.opcode != Opcode::Le)
    return false;
  const bool rampIsLeft = isAlignedRamp(node.operands[0]);
  const NodeId bound = node.operands[rampIsLeft ? 1 : 0];
  if (!forms[bound].isUniform() || !(rampIsLeft || isAlignedRamp(node.operands[1])))
    return false;
  if (rampIsLeft == (node.opcode == Opcode::Lt))
    return forms[bound].multiple == lanes;
  const std::optional<int64_t> last = constantOf(bound);
  return last && (*last & (lanes - 1)) == lanes - 1;
}

LaneForm PacketAnalysis::findIntegerForm(const Node &node) const {
  if (node.type != ElementType::I64 || node.operands.size() != 2)
    return {};
  const NodeId a = node.operands[0];
  const NodeId b = node.operands[1];
  const std::optional<int64_t> constant = constantOf(b);
  const bool dividesBetweenPackets =
      isAlignedRamp(a) && ranges[a].low >= 0 && constant > 0 && *constant % lanes == 0;
  if (node.opcode == Opcode::Add || node.opcode == Opcode::Sub)
    return addScaled(forms[a], forms[b], node.opcode == Opcode::Add ? 1 : -1, lanes);
  if (node.opcode == Opcode::Mul && constant)
    return addScaled({0, lanes}, forms[a], *constant, lanes);
  if (node.opcode == Opcode::Div && dividesBetweenPackets)
    return {0, 1};
  if (node.opcode == Opcode::Rem && dividesBetweenPackets)
    return forms[a];
  return {};
}

LaneForm PacketAnalysis::findForm(NodeId id) const {
  const Node &node = analysis.node(id);
  const LaneForm uniform{0, powerDividing(analysis.multipleOf(id), lanes)};
  if (lanes == 1 || !analysis.dependsOn(id, dim))
    return uniform;
  if (node.opcode == Opcode::Reduce || node.opcode == Opcode::Scan)
    return {};
  if (node.opcode == Opcode::Index)
    return formOf(node.address);
  const bool readsUniform =
      formOf(node.address).isUniform() &&
      std::ranges::all_of(node.operands, [&](NodeId input) { return forms[input].isUniform(); });
  return readsUniform || comparesUniformly(node) ? uniform : findIntegerForm(node);
}

} // namespace meshfuse::codegen::cuda
