#include "Driver/DeviceMemory.h"

#include "Half.h"

#include <cstring>
#include <cuda.h>

namespace meshfuse::emulator {
namespace {

constexpr unsigned spacingShift = 39;
constexpr uint64_t window = uint64_t{4} << ptx::windowShift;

/// Allocations start amid their spans, so that an access just before one is blamed on it, and have
/// only the alignment of 256 that the driver promises.
uint64_t addressOf(uint64_t number) {
  return window + (number << spacingShift) + (uint64_t{1} << (spacingShift - 1)) + 256;
}

uint64_t numberOf(uint64_t address) { return (address - window) >> spacingShift; }

} // namespace

std::optional<uint64_t> DeviceMemory::allocate(int gpu, uint64_t bytes) {
  if (bytes > freeBytes(gpu))
    return std::nullopt;
  std::unique_ptr<std::byte[]> data(new (std::nothrow) std::byte[bytes]);
  if (!data)
    return std::nullopt;
  std::memset(data.get(), poisonByte, bytes);
  used[gpu] += bytes;
  allocations.push_back({gpu, bytes, std::move(data)});
  return addressOf(allocations.size() - 1);
}

Verdict DeviceMemory::free(uint64_t address) {
  std::optional<uint64_t> number = identify(address);
  MF_TRY(require(number && address == addressOf(*number), CUDA_ERROR_INVALID_VALUE,
                 "the address does not start a live allocation"));
  Allocation &allocation = allocations[*number];
  used[allocation.gpu] -= allocation.bytes;
  allocation.data.reset();
  return {};
}

Expected<ptx::Region> DeviceMemory::find(int gpu, uint64_t address, uint64_t bytes) const {
  uint64_t number = numberOf(address);
  if (number >= allocations.size())
    return Error("it is not device memory");
  const Allocation &allocation = allocations[number];
  ptx::Region region = {addressOf(number), allocation.bytes, allocation.data.get()};
  if (!region.data)
    return Error("it has been freed");
  if (allocation.gpu != gpu)
    return Error("it belongs to GPU ", allocation.gpu, ", not to GPU ", gpu);
  if (!region.holds(address, bytes))
    return Error("it is out of bounds, with ", bytes, " bytes at offset ",
                 static_cast<int64_t>(address - region.address), " of an allocation of ",
                 region.bytes);
  return region;
}

Verdict DeviceMemory::map(int gpu, uint64_t address, uint64_t bytes, std::string_view what,
                          int code, std::byte *&data) const {
  Expected<ptx::Region> region = find(gpu, address, bytes);
  if (!region.ok())
    return {code, concat("cannot use ", what, ": ", region.error().message())};
  data = region->at(address);
  return {};
}

std::optional<uint64_t> DeviceMemory::identify(uint64_t address) const {
  uint64_t number = numberOf(address);
  if (number < allocations.size() && find(allocations[number].gpu, address, 1).ok())
    return number;
  return std::nullopt;
}

} // namespace meshfuse::emulator
