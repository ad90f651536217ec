#include "CPU/Features.h"

#include <map>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace meshfuse::runtime::cpu {
namespace {

/// Whether the CPU and the system support each feature, by LLVM's name for it.
using Features = std::map<std::string_view, bool>;

#if defined(__x86_64__)
constexpr std::string_view kHostArch = "x86_64";

Features hostFeatures() {
// The builtin takes nothing but a literal.
#define MF_PROBE(name) {name, __builtin_cpu_supports(name) != 0}
  return {MF_PROBE("sse"),         MF_PROBE("sse2"),       MF_PROBE("sse3"),
          MF_PROBE("ssse3"),       MF_PROBE("sse4.1"),     MF_PROBE("sse4.2"),
          MF_PROBE("sse4a"),       MF_PROBE("popcnt"),     MF_PROBE("lzcnt"),
          MF_PROBE("movbe"),       MF_PROBE("bmi"),        MF_PROBE("bmi2"),
          MF_PROBE("avx"),         MF_PROBE("avx2"),       MF_PROBE("fma"),
          MF_PROBE("f16c"),        MF_PROBE("gfni"),       MF_PROBE("avxvnni"),
          MF_PROBE("avx512f"),     MF_PROBE("avx512vl"),   MF_PROBE("avx512bw"),
          MF_PROBE("avx512dq"),    MF_PROBE("avx512cd"),   MF_PROBE("avx512vbmi"),
          MF_PROBE("avx512vbmi2"), MF_PROBE("avx512vnni"), MF_PROBE("avx512ifma"),
          MF_PROBE("avx512bf16"),  MF_PROBE("avx512fp16")};
#undef MF_PROBE
}
#elif defined(__aarch64__)
constexpr std::string_view kHostArch = "aarch64";

Features hostFeatures() {
  auto has = [](unsigned long word, unsigned long bit) { return (getauxval(word) & bit) != 0; };
  return {{"fp-armv8", has(AT_HWCAP, HWCAP_FP)},      {"neon", has(AT_HWCAP, HWCAP_ASIMD)},
          {"fullfp16", has(AT_HWCAP, HWCAP_ASIMDHP)}, {"dotprod", has(AT_HWCAP, HWCAP_ASIMDDP)},
          {"sve", has(AT_HWCAP, HWCAP_SVE)},          {"sve2", has(AT_HWCAP2, HWCAP2_SVE2)},
          {"bf16", has(AT_HWCAP2, HWCAP2_BF16)}};
}
#else
#error "CPU devices need x86-64 or AArch64"
#endif

} // namespace

Status checkHostRuns(const std::string &arch, std::span<const std::string> features) {
  if (arch != kHostArch)
    return Error("the program was compiled for ", arch, ", but this machine is ", kHostArch);
  Features host = hostFeatures();
  std::string missing;
  for (const std::string &feature : features) {
    auto found = host.find(feature);
    if (found == host.end())
      return Error("the program needs the CPU feature ", feature,
                   ", which this version of meshfuse does not know");
    if (!found->second)
      missing += concat(missing.empty() ? "" : ", ", feature);
  }
  if (!missing.empty())
    return Error("the program needs CPU features that this machine lacks (", missing,
                 "); compile it here, or for an older CPU with --arch");
  return {};
}

} // namespace meshfuse::runtime::cpu
