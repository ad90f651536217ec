// Reads and writes each element type's bytes.

#include "Widen.h"

#include "meshfuse/Runtime/Half.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

namespace meshfuse::check {
namespace {

using reference::Element;

template <typename Stored>
Stored load(const std::byte *bytes) {
  Stored value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

template <typename Stored>
void store(std::byte *bytes, Stored value) {
  std::memcpy(bytes, &value, sizeof(value));
}

Element loadElement(const std::byte *bytes, ElementType type) {
  switch (type) {
  case ElementType::F64:
    return Element(load<double>(bytes));
  case ElementType::F32:
    return Element(double{load<float>(bytes)});
  case ElementType::F16:
    return Element(double{f16ToFloat(load<uint16_t>(bytes))});
  case ElementType::BF16:
    return Element(double{bf16ToFloat(load<uint16_t>(bytes))});
  case ElementType::I64:
    return Element(load<int64_t>(bytes));
  case ElementType::I32:
    return Element(int64_t{load<int32_t>(bytes)});
  default:
    return Element(int64_t{load<int8_t>(bytes)});
  }
}

void storeElement(std::byte *bytes, Element element, ElementType type) {
  switch (type) {
  case ElementType::F64:
    return store(bytes, element.real());
  case ElementType::F32:
    return store(bytes, static_cast<float>(element.real()));
  case ElementType::F16:
    return store(bytes, floatToF16(static_cast<float>(element.real())));
  case ElementType::BF16:
    return store(bytes, floatToBf16(static_cast<float>(element.real())));
  case ElementType::I64:
    return store(bytes, element.integer());
  case ElementType::I32:
    return store(bytes, static_cast<int32_t>(element.integer()));
  default:
    return store(bytes, static_cast<int8_t>(element.integer()));
  }
}

template <typename Real>
std::string shortestDigits(Real value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

} // namespace

Expected<reference::Tensor> widen(const HostTensor &tensor) {
  MF_ASSIGN(HostTensor dense, tensor.dense());
  reference::Tensor wide(tensor.type(), tensor.shape());
  int64_t width = byteWidth(wide.type);
  for (size_t i = 0; i < wide.elements.size(); ++i)
    wide.elements[i] = loadElement(dense.data() + i * width, wide.type);
  return wide;
}

Expected<HostTensor> pack(const reference::Tensor &tensor) {
  MF_ASSIGN(HostTensor packed, HostTensor::allocate(tensor.type, tensor.shape));
  int64_t width = byteWidth(tensor.type);
  for (size_t i = 0; i < tensor.elements.size(); ++i)
    storeElement(packed.mutableData() + i * width, tensor.elements[i], tensor.type);
  return packed;
}

std::string describeElement(Element element, ElementType type) {
  if (!isFloat(type))
    return std::to_string(element.integer());
  if (std::isnan(element.real()))
    return "nan";
  return type == ElementType::F64 ? shortestDigits(element.real())
                                  : shortestDigits(static_cast<float>(element.real()));
}

} // namespace meshfuse::check
