// NumPy's format: a magic string, a version, the header's length, a Python dictionary, the
// elements.

#include "meshfuse/Runtime/TensorFiles.h"

#include "StoredTensor.h"
#include "meshfuse/Layout/Sharding.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace meshfuse {
namespace {

using runtime::quote;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionEnd = kMagic.size() + 2;
constexpr size_t kMaxHeaderBytes = 1 << 20;
constexpr size_t kDataAlignment = 64;
/// In the order of ElementType.
constexpr std::array<std::string_view, 8> kTypeCodes = {"f8", "f4", "f2", "V2",
                                                        "i8", "i4", "i1", "b1"};

struct Header {
  std::optional<ElementType> type;
  bool isBigEndian = false;
  std::optional<bool> isFortranOrder;
  std::optional<Shape> shape;
};

/// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Expected<Header> parse() {
    MF_TRY(expect("{"));
    while (!accept("}")) {
      MF_TRY(parseEntry());
      if (!accept(",") && !rest.starts_with('}'))
        return expected("a comma");
    }
    skipSpace();
    if (!rest.empty())
      return expected("its end");
    if (!header.type || !header.isFortranOrder || !header.shape)
      return Error("the header must give descr, fortran_order and shape");
    return header;
  }

private:
  void skipSpace() { rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t\r\n"))); }

  bool accept(std::string_view token) {
    skipSpace();
    bool found = rest.starts_with(token);
    rest.remove_prefix(found ? token.size() : 0);
    return found;
  }

  Error expected(std::string_view what) const {
    return Error("the header should have ", what, " at ", quote(rest.substr(0, 24)));
  }

  Status expect(std::string_view token) {
    return accept(token) ? Status() : expected(quote(token));
  }

  Expected<std::string_view> parseString() {
    char delimiter = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    size_t length = rest.find(delimiter);
    if (!delimiter || length == std::string_view::npos)
      return expected("a string");
    std::string_view text = rest.substr(0, length);
    rest.remove_prefix(length + 1);
    return text;
  }

  Status parseEntry() {
    MF_ASSIGN(std::string_view key, parseString());
    MF_TRY(expect(":"));
    if (key == "descr" && !header.type)
      return parseType();
    if (key == "shape" && !header.shape)
      return parseShape();
    if (key != "fortran_order" || header.isFortranOrder)
      return Error("the header has the unknown or repeated key ", quote(key));
    header.isFortranOrder = accept("True");
    return *header.isFortranOrder || accept("False") ? Status() : expected("True or False");
  }

  Status parseType() {
    if (accept("["))
      return Error("arrays of records are not supported; save each field by itself");
    MF_ASSIGN(std::string_view descr, parseString());
    header.isBigEndian = descr.starts_with('>');
    const auto *code =
        std::ranges::find(kTypeCodes, descr.substr(descr.find_first_of("<>|=") == 0));
    if (code == kTypeCodes.end())
      return Error("the element type ", quote(descr),
                   " is not one of float64, float32, float16, bfloat16, int64, int32, int8, bool");
    header.type = static_cast<ElementType>(code - kTypeCodes.begin());
    return {};
  }

  Status parseShape() {
    MF_TRY(expect("("));
    Shape &shape = header.shape.emplace();
    while (!accept(")")) {
      if (shape.size() == kMaxRank)
        return Error("the rank is above the limit of ", kMaxRank);
      auto [end, problem] =
          std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
      if (problem != std::errc())
        return expected("a size that fits 64 bits");
      rest.remove_prefix(end - rest.data());
      accept("L"); // Python 2 wrote long integers so.
      if (!accept(",") && !rest.starts_with(')'))
        return expected("a comma");
    }
    return {};
  }

  std::string_view rest;
  Header header;
};

/// Takes the header off the front of `bytes`.
Expected<Header> takeHeader(std::span<const std::byte> &bytes) {
  std::string_view text = runtime::asText(bytes);
  if (text.starts_with("PK"))
    return Error("this is a zip archive, such as .npz; unzip it and give the .npy files inside");
  if (!text.starts_with(kMagic))
    return Error("this is not a .npy file");
  if (text.size() < kVersionEnd + 4)
    return Error("the file ends inside its header");
  int major = std::to_integer<int>(bytes[kMagic.size()]);
  int minor = std::to_integer<int>(bytes[kMagic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0)
    return Error(".npy version ", major, '.', minor, " is not one of 1.0, 2.0, 3.0");
  size_t lengthBytes = major == 1 ? 2 : 4;
  size_t begin = kVersionEnd + lengthBytes;
  size_t length = runtime::readLittleEndian(bytes.subspan(kVersionEnd, lengthBytes));
  if (length > kMaxHeaderBytes)
    return Error("the header has ", length, " bytes, above the limit of ", kMaxHeaderBytes);
  if (begin + length > bytes.size())
    return Error("the file ends inside its header");
  bytes = bytes.subspan(begin + length);
  return HeaderParser(text.substr(begin, length)).parse();
}

Expected<HostTensor> withBytesSwapped(const HostTensor &dense) {
  MF_ASSIGN(HostTensor swapped, HostTensor::allocate(dense.type(), dense.shape()));
  int64_t width = byteWidth(dense.type());
  for (int64_t offset = 0, end = dense.bytes(); offset < end; offset += width)
    std::reverse_copy(dense.data() + offset, dense.data() + offset + width,
                      swapped.mutableData() + offset);
  return swapped;
}

HostTensor withDimensionsReversed(const HostTensor &tensor) {
  return HostTensor::view(tensor.type(), {tensor.shape().rbegin(), tensor.shape().rend()},
                          tensor.data(), {tensor.strides().rbegin(), tensor.strides().rend()},
                          std::make_shared<HostTensor>(tensor));
}

Expected<HostTensor> parseNpy(const MappedFile &file) {
  std::span<const std::byte> bytes = file.bytes();
  MF_ASSIGN(Header header, takeHeader(bytes));
  if (*header.isFortranOrder)
    std::ranges::reverse(*header.shape);
  MF_ASSIGN(HostTensor tensor, runtime::viewStoredTensor(file, bytes, *header.type, *header.shape));
  if (header.isBigEndian) {
    MF_ASSIGN(tensor, withBytesSwapped(tensor));
  }
  return *header.isFortranOrder ? withDimensionsReversed(tensor) : tensor;
}

} // namespace

Expected<HostTensor> readNpy(const std::string &path) {
  MF_ASSIGN(MappedFile file, MappedFile::open(path));
  Expected<HostTensor> tensor = parseNpy(file);
  return tensor.ok() ? std::move(tensor) : tensor.error().at(path);
}

Status writeNpy(const std::string &path, const HostTensor &tensor) {
  std::string sizes;
  for (int64_t size : tensor.shape())
    sizes += concat(size, ", ");
  std::string dictionary = concat("{'descr': '", byteWidth(tensor.type()) == 1 ? '|' : '<',
                                  kTypeCodes[static_cast<size_t>(tensor.type())],
                                  "', 'fortran_order': False, 'shape': (", sizes, "), }");
  constexpr size_t kLengthBytes = 2;
  while ((kVersionEnd + kLengthBytes + dictionary.size() + 1) % kDataAlignment != 0)
    dictionary += ' ';
  dictionary += '\n';
  std::string header = concat(kMagic, '\1', '\0',
                              runtime::toLittleEndian(dictionary.size(), kLengthBytes), dictionary);
  return runtime::writeStoredTensors(path, header, {tensor});
}

} // namespace meshfuse
