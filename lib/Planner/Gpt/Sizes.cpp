// Reads and checks the sizes of a GPT.

#include "meshfuse/Planner/Gpt.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace meshfuse::planner {
namespace {

struct Size {
  const char *name;
  int64_t GptSizes::*field;
  int64_t most;
};

constexpr Size kSizes[] = {
    {"layers", &GptSizes::layers, 1 << 10},         {"hidden", &GptSizes::hidden, 1 << 17},
    {"heads", &GptSizes::heads, 1 << 12},           {"sequence", &GptSizes::sequence, 1 << 21},
    {"vocabulary", &GptSizes::vocabulary, 1 << 21}, {"batch", &GptSizes::batch, 1 << 20}};

/// Keeps the bytes of the largest tensor, be it logits or attention's scores, far inside 64 bits.
constexpr double kMaxActivationElements = 0x1p56;

template <typename Choice>
Status choose(Choice &target, llvm::StringRef key, llvm::StringRef value,
              std::initializer_list<std::pair<const char *, Choice>> choices) {
  for (auto [name, choice] : choices) {
    if (value.equals_insensitive(name)) {
      target = choice;
      return {};
    }
  }
  return Error("a GPT's ", key.str(), " must be one of ",
               llvm::join(llvm::make_first_range(choices), ", "), ", but is \"", value.str(), "\"");
}

Status assign(GptSizes &sizes, llvm::StringRef key, llvm::StringRef value) {
  using enum ElementType;
  using enum GptSizes::Program;
  if (key == "type")
    return choose(sizes.type, key, value, {{"bf16", BF16}, {"f16", F16}, {"f32", F32}});
  if (key == "program")
    return choose(sizes.program, key, value,
                  {{"train", Train}, {"infer", Infer}, {"decode", Decode}});
  std::string known;
  for (const Size &size : kSizes) {
    known += concat(size.name, ", ");
    if (key != size.name)
      continue;
    if (value.getAsInteger(10, sizes.*size.field))
      return Error("a GPT's ", size.name, " must be a whole number, but is \"", value.str(), "\"");
    return {};
  }
  return Error("a GPT has no \"", key.str(), "\"; it has ", known, "type and program");
}

} // namespace

Expected<GptSizes> GptSizes::parse(std::string_view text) {
  GptSizes sizes;
  llvm::StringSet<> given;
  for (llvm::StringRef item : llvm::split(text, ',')) {
    if (item.trim().empty())
      continue;
    if (!item.contains('='))
      return Error("expected a GPT's size as in \"layers=12\", but found \"", item.str(), "\"");
    auto [name, value] = item.split('=');
    std::string key = name.trim().lower();
    MF_TRY(assign(sizes, key, value.trim()));
    if (!given.insert(key).second)
      return Error("a GPT's ", key, " is given twice");
  }
  for (const char *key : {"layers", "hidden", "heads"})
    if (!given.contains(key))
      return Error("a GPT needs its ", key, ", as in \"layers=12,hidden=768,heads=12\"");
  MF_TRY(sizes.verify());
  return sizes;
}

Status GptSizes::verify() const {
  for (const Size &size : kSizes)
    if (int64_t value = this->*size.field; value < 1 || value > size.most)
      return Error("a GPT's ", size.name, " must be from 1 to ", size.most, ", but is ", value);
  if (hidden % heads != 0)
    return Error("a GPT's ", heads, " heads do not divide its hidden size of ", hidden);
  if (!isFloat(type))
    return Error("a GPT's type must be a float");
  int64_t widest = std::max({vocabulary, 4 * hidden, heads * sequence});
  if (static_cast<double>(batch * sequence) * static_cast<double>(widest) > kMaxActivationElements)
    return Error("a GPT's batch of ", batch, " sequences of ", sequence, " tokens is too large");
  return {};
}

} // namespace meshfuse::planner
