// A prefill and a decode program, which use one copy of the weights and one cache.

#include <meshfuse/meshfuse.h>

#include <iostream>
#include <numeric>

using namespace meshfuse;
using enum ElementType;

/// Projects `tokens` rows by a fused matrix, writes their keys to the cache at a position, and
/// gives each query's scores against the cache.
Expected<std::string> buildStep(int64_t tokens) {
  ProgramBuilder b;
  Sharding columns = b.shard(b.mesh({{"tp", 2}}), {{}, {"tp"}});
  auto x = b.input("x", {F32, {tokens, 4}});
  auto position = b.input("position", {I32, {}});
  auto cache = b.state("cache", {F32, {3, 4}, columns});
  auto fused = b.einsum("td,dn->tn", x, b.weight("qk", {F32, {4, 8}, columns}));
  auto query = b.slice(fused, {0, 0}, {tokens, 4});
  auto keys = b.dynamicUpdate(cache, position, b.slice(fused, {0, 4}, {tokens, 4}), 0);
  b.output(b.einsum("tn,sn->ts", query, keys));
  b.update(cache, keys);
  return b.text();
}

Status step(Executor &executor, int64_t tokens, int32_t position, const Array &cache) {
  std::vector<float> rows(tokens * 4, static_cast<float>(position + 1));
  auto put = [&](const char *name, const HostTensor &tensor) {
    return distributeArgument(executor.platform(), executor.executable(), name, tensor);
  };
  MF_ASSIGN(Array x, put("x", HostTensor::view(F32, {tokens, 4}, rows.data())));
  MF_ASSIGN(Array at, put("position", HostTensor::view(I32, {}, &position)));
  MF_ASSIGN(auto results, executor.run({{x, at, cache}}, {.donate = {0}}));
  MF_ASSIGN(HostTensor scores, results[0].assemble());
  for (float score : std::span(reinterpret_cast<const float *>(scores.data()), scores.size()))
    std::cout << score << '\n';
  return {};
}

Status run() {
  CompileCache compiler({.directory = defaultCacheDirectory()});
  MF_ASSIGN(Platform platform, Platform::create(Target::CPU));
  auto loadStep = [&](int64_t tokens) -> Expected<std::unique_ptr<Executor>> {
    MF_ASSIGN(std::string source, buildStep(tokens));
    MF_ASSIGN(Executable executable, compiler.compileSource(source, "step"));
    return Executor::load(platform, executable);
  };
  MF_ASSIGN(auto prefill, loadStep(2));
  MF_ASSIGN(auto decode, loadStep(1));

  std::vector<float> values(32);
  std::iota(values.begin(), values.end(), 0.0F);
  MF_ASSIGN(Array weight, distributeArgument(platform, prefill->executable(), "qk",
                                             HostTensor::view(F32, {4, 8}, values.data())));
  MF_TRY(prefill->bind({{weight}}));
  int64_t before = platform.allocatedBytes();
  MF_TRY(decode->bind({{weight}}));
  std::cout << platform.allocatedBytes() - before << " more bytes\n"; // 0

  MF_ASSIGN(TensorLayout layout, argumentLayout(prefill->executable(), 2));
  MF_ASSIGN(Array cache, Array::zeros(platform, layout));
  MF_TRY(step(*prefill, 2, 0, cache));
  MF_TRY(step(*decode, 1, 2, cache));
  MF_TRY(cache.setToZero()); // for the next request
  return step(*decode, 1, 0, cache);
}

int main() {
  Status status = run();
  if (!status.ok())
    std::cerr << status.error().message() << '\n';
  return status.ok() ? 0 : 1;
}
