// The tensor cores' mma.m16n8k16, and ldmatrix, which loads its fragments.
//
// Every fragment is made of 8x8 tiles, of which lane l holds row l / 4, columns 2 * (l % 4) and
// the next. A has four tiles: rows 0-7 then 8-15 of columns 0-7, and the same of columns 8-15.
// B has two, each transposed: rows 0-7, then 8-15. C and D have two: rows 0-7, then 8-15.

#include "PTX/Decoder.h"

namespace meshfuse::emulator::ptx {
namespace {

bool requireWholeWarp(Warp &warp, const Instruction &instruction, LaneMask mask) {
  if (mask != allLanes)
    warp.fail(instruction, std::countr_zero(mask), "a matrix instruction needs all 32 lanes");
  return mask == allLanes;
}

/// Operands after the mask: four registers of D, four of A, two of B and four of C.
template <typename Half>
void multiply(Warp &warp, const Instruction &instruction, LaneMask mask) {
  if (!requireWholeWarp(warp, instruction, mask))
    return;
  auto cells = [&](unsigned i) { return warp.cells<uint32_t>(instruction.operands[i]); };
  // In lane order, the halves of a register are its tile row by row.
  float tiles[6][64];
  for (unsigned tile = 0; tile < 6; ++tile) {
    uint16_t halves[64];
    std::memcpy(halves, cells(5 + tile), sizeof(halves));
    for (unsigned i = 0; i < 64; ++i)
      tiles[tile][i] = float(std::bit_cast<Half>(halves[i]));
  }
  float b[16][8];
  for (unsigned k = 0; k < 16; ++k)
    for (unsigned column = 0; column < 8; ++column)
      b[k][column] = tiles[4 + k / 8][column * 8 + k % 8];
  uint32_t d[4][warpSize];
  for (unsigned row = 0; row < 16; ++row) {
    float sums[8] = {};
    for (unsigned k = 0; k < 16; ++k)
      for (unsigned column = 0; column < 8; ++column)
        sums[column] += tiles[k / 8 * 2 + row / 8][row % 8 * 8 + k % 8] * b[k][column];
    for (unsigned column = 0; column < 8; ++column) {
      unsigned element = row / 8 * 2 + column % 2;
      unsigned lane = row % 8 * 4 + column / 2;
      d[element][lane] = toCell(sums[column] + fromCell<float>(cells(11 + element)[lane]));
    }
  }
  for (unsigned element = 0; element < 4; ++element)
    warp.write(instruction.operands[1 + element], d[element], allLanes);
}

/// Lane 8 * i + r gives the address of row r of tile i. Operands: the mask, the address, and a
/// register for each tile. `mode` says whether to transpose.
void loadTiles(Warp &warp, const Instruction &instruction, LaneMask mask) {
  if (!requireWholeWarp(warp, instruction, mask))
    return;
  constexpr uint32_t rowBytes = 16;
  LaneMask givers = allLanes >> (warpSize - 8 * instruction.count);
  LanePointers rows;
  std::optional<LaneMask> shared =
      locate(warp, instruction, instruction.space, instruction.operands[1], instruction.offset,
             rowBytes, givers, rows);
  if (shared != givers)
    return warp.fail(instruction, 0, "ldmatrix reads only shared memory", Fault::IllegalAddress);
  for (unsigned tile = 0; tile < instruction.count; ++tile) {
    uint16_t halves[8][8];
    for (unsigned row = 0; row < 8; ++row) {
      unsigned lane = 8 * tile + row;
      recordShared(warp, instruction, lane, rows[lane], rowBytes, Access::Read);
      std::memcpy(halves[row], rows[lane], rowBytes);
    }
    if (instruction.mode)
      for (unsigned row = 0; row < 8; ++row)
        for (unsigned column = 0; column < row; ++column)
          std::swap(halves[row][column], halves[column][row]);
    std::memcpy(warp.cells<uint32_t>(instruction.operands[2 + tile]), halves, sizeof(halves));
  }
}

void decodeMultiply(Decoder &d) {
  const std::vector<Type> &types = d.types;
  auto isSingle = [](Type type) { return type.isFloat() && !type.isHalf() && type.bits == 32; };
  if (!d.take("m16n8k16") || !d.take("row") || !d.take("col") || types.size() != 4 ||
      !isSingle(types[0]) || !isSingle(types[3]) || !types[1].isHalf() ||
      types[1].kind != types[2].kind)
    return d.fail("the emulator knows only m16n8k16.row.col of f16 or bf16 into f32");
  std::vector<Slot> slots = {d.constant(allLanes)};
  for (const Operand &element : d.list(0, 4))
    slots.push_back(d.result(element, 32));
  for (size_t index : {1, 2, 3})
    for (const Operand &element : d.list(index, index == 2 ? 2 : 4))
      slots.push_back(d.source(element, 32));
  d.emit(types[1].kind == Type::BFloat ? multiply<BFloat16> : multiply<Float16>, slots).flow =
      Flow::WarpSync;
}

void decodeLoadTiles(Decoder &d) {
  int log = d.takeOneOf({"x1", "x2", "x4"});
  if (log < 0 || !d.take("m8n8") || d.type.bits != 16)
    return d.fail("expected .m8n8, a count and .b16");
  std::vector<Slot> slots = {d.constant(allLanes), d.address(1)};
  for (const Operand &element : d.list(0, 1U << log))
    slots.push_back(d.result(element, 32));
  Instruction &instruction = d.emit(loadTiles, slots);
  instruction.flow = Flow::WarpSync;
  instruction.space = takeSpace(d);
  instruction.offset = d.operand(1).offset;
  instruction.count = 1U << log;
  instruction.mode = d.take("trans");
}

} // namespace

bool decodeMatrix(Decoder &d) {
  if (d.opcode != "mma" && d.opcode != "ldmatrix")
    return false;
  if (!d.take("sync") || !d.take("aligned"))
    d.fail("expected .sync.aligned");
  d.opcode == "mma" ? decodeMultiply(d) : decodeLoadTiles(d);
  return true;
}

} // namespace meshfuse::emulator::ptx
