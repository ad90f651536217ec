#include "StoredJson.h"

#include "StoredTensor.h"

#include <algorithm>
#include <set>

namespace meshfuse::runtime {
namespace {

using nlohmann::json;

constexpr size_t kMaxJsonBytes = 32 << 20;
constexpr int kMaxJsonDepth = 32;
constexpr std::string_view kNotAnObject = "is not a valid JSON object in UTF-8";

/// The parser would spend a hundred bytes on each bracket.
bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t index = 0; index < text.size() && depth <= kMaxJsonDepth; ++index) {
    char c = text[index];
    if (c == '"')
      inString = !inString;
    else if (inString)
      index += c == '\\' ? 1 : 0;
    else
      depth += int{c == '[' || c == '{'} - int{c == ']' || c == '}'};
  }
  return depth > kMaxJsonDepth;
}

/// Finds what the library's own parse does not tell: the place of a fault, and repeated keys.
struct Proofreader final : json::json_sax_t {
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t) override { return true; }
  bool number_unsigned(uint64_t) override { return true; }
  bool number_float(double, const std::string &) override { return true; }
  bool string(std::string &) override { return true; }
  bool binary(json::binary_t &) override { return true; }
  bool start_array(size_t) override { return true; }
  bool end_array() override { return true; }
  bool start_object(size_t) override {
    keys.emplace_back();
    return true;
  }
  bool end_object() override {
    keys.pop_back();
    return true;
  }
  bool key(std::string &name) override {
    if (!keys.back().insert(name).second)
      fault = concat("has the key ", quote(name), " twice in one object");
    return fault.empty();
  }
  bool parse_error(size_t, const std::string &, const json::exception &error) override {
    constexpr size_t kLongest = 200;
    // It begins with the library's own code, in brackets.
    std::string_view message = error.what();
    fault = concat(kNotAnObject, ": ", message.substr(message.find(' ') + 1, kLongest));
    return false;
  }

  std::vector<std::set<std::string>> keys;
  std::string fault;
};

} // namespace

Expected<json> parseObject(std::string_view what, std::span<const std::byte> bytes) {
  std::string_view text = asText(bytes);
  if (text.size() > kMaxJsonBytes)
    return Error("the ", what, " has ", text.size(), " bytes, above the limit of ", kMaxJsonBytes);
  if (text.empty())
    return Error("the ", what, " is empty; expected a JSON object");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return Error("the ", what, " is in UTF-16; save it as UTF-8");
  if (nestsTooDeeply(text))
    return Error("the ", what, " nests deeper than the limit of ", kMaxJsonDepth);
  if (Proofreader reader; !json::sax_parse(text, &reader))
    return Error("the ", what, ' ', reader.fault);
  json parsed = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object())
    return Error("the ", what, ' ', kNotAnObject);
  return parsed;
}

Expected<std::vector<int64_t>> sizesAt(const json &entry, const char *key) {
  auto isSize = [](const json &item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), isSize))
    return Error("its ", key, " must be a list of non-negative 64-bit integers");
  return list->get<std::vector<int64_t>>();
}

Expected<std::string> stringAt(const json &entry, const char *key) {
  auto text = entry.find(key);
  if (text == entry.end() || !text->is_string())
    return Error("its ", key, " must be a string");
  return text->get<std::string>();
}

std::optional<std::string> toText(const json &value) {
  std::string text = value.dump(-1, ' ', false, json::error_handler_t::replace);
  if (text != value.dump(-1, ' ', false, json::error_handler_t::ignore))
    return std::nullopt;
  return text;
}

} // namespace meshfuse::runtime
