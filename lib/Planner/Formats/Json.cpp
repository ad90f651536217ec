#include "Json.h"

#include "DecimalPoint.h"
#include "Runtime/StoredJson.h"

#include "llvm/ADT/StringExtras.h"

#include <charconv>
#include <cmath>

namespace meshfuse::planner {

using nlohmann::json;

struct JsonField::State {
  /// An object that has been asked for keys.
  struct Asked {
    std::string path;
    std::vector<std::string> keys;
  };

  std::string name;
  json root;
  llvm::MapVector<const json *, Asked> asked;
  std::optional<Error> error;
  /// Whether the error is that a value is absent.
  bool lacksValue = false;

  Error errorAt(const std::string &path, const std::string &message) const {
    return (path.empty() ? Error(message) : Error(message).at(path)).at(name);
  }
};

namespace {

std::string join(const std::string &path, const std::string &key) {
  return path.empty() ? key : concat(path, '.', key);
}

std::string show(const json &value) {
  constexpr size_t kLongest = 60;
  if (value.is_structured())
    return value.is_array() ? "a list" : "an object";
  std::string text = value.dump();
  return text.size() > kLongest ? llvm::json::fixUTF8(text.substr(0, kLongest)) + "..." : text;
}

} // namespace

JsonField::JsonField(State *state, const json *value, std::string path)
    : state(state), value(value && !value->is_null() ? value : nullptr), path(std::move(path)) {}

bool JsonField::isText() const { return value && value->is_string(); }
bool JsonField::isList() const { return value && value->is_array(); }
bool JsonField::isObject() const { return value && value->is_object(); }

void JsonField::fail(const std::string &message) const {
  if (state->error)
    return;
  state->error = state->errorAt(path, message);
  state->lacksValue = !value;
}

bool JsonField::expect(bool isRight, const std::string &what, bool mayBeAbsent) const {
  if (value && !isRight)
    fail(concat("expected ", what, ", not ", show(*value)));
  if (!value && !mayBeAbsent)
    fail(concat("expected ", what, ", but it is missing"));
  return value && isRight;
}

JsonField JsonField::operator[](const std::string &key) const {
  const json *found = nullptr;
  if (expect(isObject(), "an object", true)) {
    State::Asked &asked = state->asked.try_emplace(value, State::Asked{path}).first->second;
    if (!llvm::is_contained(asked.keys, key))
      asked.keys.push_back(key);
    for (auto member = value->begin(); member != value->end(); ++member)
      if (llvm::StringRef(member.key()).equals_insensitive(key) && std::exchange(found, &*member))
        fail(concat("the key \"", key, "\" is there twice, in different letter cases"));
  }
  return {state, found, join(path, key)};
}

std::vector<JsonField> JsonField::items() const {
  std::vector<JsonField> items;
  if (expect(isList(), "a list", true))
    for (const json &item : *value)
      items.push_back({state, &item, concat(path, '[', items.size(), ']')});
  return items;
}

std::vector<std::pair<std::string, JsonField>> JsonField::entries() const {
  std::vector<std::pair<std::string, JsonField>> entries;
  if (expect(isObject(), "an object", true))
    for (auto member = value->begin(); member != value->end(); ++member)
      entries.emplace_back(member.key(),
                           JsonField(state, &*member, concat(path, "[\"", member.key(), "\"]")));
  return entries;
}

std::string JsonField::text(const std::optional<std::string> &fallback) const {
  return expect(isText(), "text", fallback.has_value()) ? value->get<std::string>()
                                                        : fallback.value_or("");
}

size_t JsonField::choice(const std::vector<std::string> &words,
                         std::optional<size_t> fallback) const {
  auto word = llvm::find_if(words, [&](llvm::StringRef candidate) {
    return isText() && candidate.equals_insensitive(value->get<std::string>());
  });
  std::string what = concat("one of \"", llvm::join(words, "\", \""), '"');
  return expect(word != words.end(), what, fallback.has_value()) ? word - words.begin()
                                                                 : fallback.value_or(0);
}

bool JsonField::flag(std::optional<bool> fallback) const {
  return expect(value && value->is_boolean(), "true or false", fallback.has_value())
             ? value->get<bool>()
             : fallback.value_or(false);
}

int64_t JsonField::integer(int64_t least, int64_t most, std::optional<int64_t> fallback) const {
  // A double holds every whole number up to here, so 8.0 and 1e3 count as whole.
  constexpr double kLargestExact = 0x1p53;
  std::optional<int64_t> whole;
  if (value && value->is_number_float()) {
    if (double real = *value; real == std::floor(real) && std::abs(real) <= kLargestExact)
      whole = static_cast<int64_t>(real);
  } else if (value && value->is_number() &&
             (!value->is_number_unsigned() || value->get<uint64_t>() <= INT64_MAX)) {
    whole = value->get<int64_t>();
  }
  bool isRight = whole && *whole >= least && *whole <= most;
  return expect(isRight, concat("a whole number from ", least, " to ", most), fallback.has_value())
             ? *whole
             : fallback.value_or(least);
}

double JsonField::number(double least, double most, std::optional<double> fallback) const {
  bool isRight = value && value->is_number() && *value >= least && *value <= most;
  return expect(isRight, concat("a number from ", least, " to ", most), fallback.has_value())
             ? value->get<double>()
             : fallback.value_or(least);
}

template <typename Number>
Number JsonField::parseText(const Expected<Number> &parsed) const {
  if (!parsed.ok())
    fail(parsed.error().message());
  return parsed.ok() ? *parsed : 0;
}

double JsonField::quantity(Quantity kind, std::optional<double> fallback) const {
  if (!expect(value && !value->is_structured(), "a number or text", fallback.has_value()))
    return fallback.value_or(0);
  return parseText(parseQuantity(isText() ? text() : value->dump(), kind));
}

int64_t JsonField::size(std::optional<int64_t> fallback) const {
  if (!expect(value && !value->is_structured(), "a size", fallback.has_value()))
    return fallback.value_or(0);
  return parseText(parseSize(isText() ? text() : value->dump()));
}

Expected<JsonFile> JsonFile::parse(std::string_view text, const std::string &name) {
  Expected<json> root = runtime::parseObject("file", std::as_bytes(std::span(text)));
  if (!root.ok())
    return root.error().at(name);
  JsonFile file;
  file.state = std::make_shared<JsonField::State>(JsonField::State{name, std::move(*root)});
  return file;
}

Expected<JsonFile> JsonFile::parse(std::string_view text, const std::string &name,
                                   const std::string &format, int64_t newestVersion) {
  MF_ASSIGN(JsonFile file, parse(text, name));
  file.root()["format"].choice({format}, 0);
  JsonField version = file.root()["version"];
  if (int64_t given = version.integer(1, INT32_MAX, 1); given > newestVersion)
    version.fail(concat("it is ", given, ", but this meshfuse reads versions up to ", newestVersion,
                        "; use a newer one"));
  if (file.state->error)
    return *file.state->error;
  return file;
}

JsonField JsonFile::root() const { return {state.get(), &state->root, ""}; }

Status JsonFile::finish() const {
  // A key that is missing is most likely there, misspelt. After other errors not all were asked.
  if (state->error && !state->lacksValue)
    return *state->error;
  for (const auto &[object, asked] : state->asked) {
    for (auto member = object->begin(); member != object->end(); ++member) {
      if (llvm::is_contained(asked.keys, llvm::StringRef(member.key()).lower()))
        continue;
      std::string unknown = concat("there is no key \"", member.key(), "\"; the keys are ",
                                   llvm::join(asked.keys, ", "));
      Error error = state->errorAt(asked.path, unknown);
      return state->error ? Error(state->error->message(), "\n", error.message()) : error;
    }
  }
  return state->error ? *state->error : Status();
}

std::string writeJsonObject(llvm::function_ref<void(llvm::json::OStream &)> write) {
  DecimalPoint point;
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream out(stream, /*IndentSize=*/2);
  out.object([&] { write(out); });
  return text + '\n';
}

llvm::json::Value toJsonText(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

void writeNumber(llvm::json::OStream &out, llvm::StringRef key, double number) {
  std::array<char, 32> digits{};
  std::to_chars(digits.begin(), digits.end() - 1, number);
  out.attributeBegin(key);
  out.rawValue(std::isfinite(number) ? digits.data() : "null");
  out.attributeEnd();
}

} // namespace meshfuse::planner
