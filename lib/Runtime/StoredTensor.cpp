#include "StoredTensor.h"

#include "meshfuse/Layout/Sharding.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace meshfuse::runtime {

static_assert(std::endian::native == std::endian::little, "files are mapped without conversion");

Expected<HostTensor> viewStoredTensor(const MappedFile &file, std::span<const std::byte> bytes,
                                      ElementType type, Shape shape) {
  MF_TRY(Sharding::replicated({}, shape.size()).verify(shape));
  if (int64_t needed = elementCount(shape) * byteWidth(type); needed != std::ssize(bytes))
    return Error(describeType(type, shape), " takes ", needed, " bytes, but the file has ",
                 bytes.size(), " for it");
  if (type == ElementType::I1 &&
      std::ranges::any_of(bytes, [](std::byte value) { return value > std::byte{1}; }))
    return Error("a boolean is neither 0 nor 1");
  return HostTensor::view(type, std::move(shape), bytes.data(), {},
                          std::make_shared<MappedFile>(file));
}

Status writeStoredTensors(const std::string &path, const std::string &header,
                          std::vector<HostTensor> tensors) {
  std::vector<std::span<const std::byte>> pieces = {std::as_bytes(std::span(header))};
  for (HostTensor &tensor : tensors) {
    MF_ASSIGN(tensor, tensor.dense());
    pieces.emplace_back(tensor.data(), tensor.bytes());
  }
  return writeFile(path, pieces);
}

uint64_t readLittleEndian(std::span<const std::byte> bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::string toLittleEndian(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char *>(&value), bytes};
}

std::string_view asText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 120;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return concat('"', shown, text.size() > kLongest ? "..." : "", '"');
}

bool hasExtension(const std::string &path, std::string_view extension) {
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {},
                            [](unsigned char c) { return std::tolower(c); });
}

} // namespace meshfuse::runtime
