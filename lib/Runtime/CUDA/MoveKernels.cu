// The runtime's own kernels: strided copies, and reductions of addends in a fixed order.
//
// This is freestanding C++ that Clang compiles to PTX when meshfuse is built. Without the toolkit's
// headers, the PTX can have a version that every driver accepts.

#include "MoveArguments.h"

namespace meshfuse::runtime::cuda {
namespace {

template <typename T, int Lanes>
using Vector = T __attribute__((ext_vector_type(Lanes)));

/// Where a unit lies in the box that moves.
class Position {
public:
  Position(const MoveArguments &move, uint64_t unit) {
    column = takeDigit(unit, move.unitsPerRow);
    for (int dim = 0; dim + 1 < kOuterDims; ++dim)
      index[dim] = takeDigit(unit, move.sizes[dim]);
    index[kOuterDims - 1] = unit;
  }

  template <typename Unit>
  auto &in(const Strided &region, uint64_t offset = 0) const {
    uint64_t address = region.address + offset + column * sizeof(Unit);
    for (int dim = 0; dim < kOuterDims; ++dim)
      address += index[dim] * region.strides[dim];
    return *reinterpret_cast<__attribute__((address_space(1))) Unit *>(address);
  }

private:
  /// Division is slow, and most boxes have too few dimensions to need it.
  static uint64_t takeDigit(uint64_t &rest, uint64_t base) {
    uint64_t whole = rest;
    rest = whole < base ? 0 : whole / base;
    return whole - rest * base;
  }

  uint64_t column;
  uint64_t index[kOuterDims];
};

template <typename Body>
void forEachUnit(const MoveArguments &move, Body body) {
  uint64_t step = uint64_t{kMoveBlockSize} * __nvvm_read_ptx_sreg_nctaid_x();
  uint64_t first = uint64_t{kMoveBlockSize} * __nvvm_read_ptx_sreg_ctaid_x();
#pragma nounroll
  for (uint64_t unit = first + __nvvm_read_ptx_sreg_tid_x(); unit < move.units; unit += step)
    body(Position(move, unit));
}

template <typename Unit>
void copy(const MoveArguments &move) {
  forEachUnit(move, [&](const Position &at) { at.in<Unit>(move.to) = at.in<Unit>(move.own); });
}

/// A NaN on either side wins. The build makes signed overflow wrap.
template <typename Values>
Values apply(CombineOp op, Values a, Values b) {
  switch (op) {
  case CombineOp::Sum:
    return a + b;
  case CombineOp::Prod:
    return a * b;
  case CombineOp::Max:
    return (a > b || a != a) ? a : b;
  case CombineOp::Min:
    return (a < b || a != a) ? a : b;
  }
  __builtin_unreachable();
}

template <typename Stored, typename Accumulator, int Bytes>
void combine(const MoveArguments &move) {
  constexpr int kLanes = Bytes / sizeof(Stored);
  using Unit = Vector<Stored, kLanes>;
  using Values = Vector<Accumulator, kLanes>;
  forEachUnit(move, [&](const Position &at) {
    auto *own = &at.in<Unit>(move.own);
    auto load = [&](uint32_t addend) {
      uint32_t slot = addend - (addend > move.ownIndex);
      auto *staged = &at.in<Unit>(move.staged, slot * move.spacing);
      return __builtin_convertvector(*(addend == move.ownIndex ? own : staged), Values);
    };
    Values total = load(0);
#pragma nounroll
    for (uint32_t addend = 1; addend < move.addends; ++addend)
      total = apply(move.op, total, load(addend));
    at.in<Unit>(move.to) = __builtin_convertvector(total, Unit);
  });
}

} // namespace

#define MF_KERNEL(name, ...)                                                                       \
  extern "C" __attribute__((nvptx_kernel, flatten)) void name(const MoveArguments move) {          \
    __VA_ARGS__(move);                                                                             \
  }

MF_KERNEL(copy_1, copy<uint8_t>)
MF_KERNEL(copy_2, copy<uint16_t>)
MF_KERNEL(copy_4, copy<uint32_t>)
MF_KERNEL(copy_8, copy<uint64_t>)
MF_KERNEL(copy_16, copy<Vector<uint32_t, 4>>)

#define MF_COMBINE(type, bytes, Stored, Accumulator)                                               \
  MF_KERNEL(combine_##type##_##bytes, combine<Stored, Accumulator, bytes>)                         \
  MF_KERNEL(combine_##type##_16, combine<Stored, Accumulator, 16>)

MF_COMBINE(f64, 8, double, double)
MF_COMBINE(f32, 4, float, float)
MF_COMBINE(f16, 2, _Float16, float)
MF_COMBINE(bf16, 2, __bf16, float)
MF_COMBINE(i64, 8, int64_t, int64_t)
MF_COMBINE(i32, 4, int32_t, int32_t)
MF_COMBINE(i8, 1, int8_t, int8_t)

} // namespace meshfuse::runtime::cuda
