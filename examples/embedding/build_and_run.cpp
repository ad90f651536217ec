// Builds a tensor-parallel layer, compiles it, and runs it on two devices.

#include <meshfuse/meshfuse.h>

#include <iostream>

using namespace meshfuse;
using enum ElementType;

Status run() {
  ProgramBuilder b;
  Mesh pair = b.mesh({{"tp", 2}});
  auto x = b.input("x", {F32, {2, 3}});
  auto w = b.weight("w", {F32, {3, 2}, b.shard(pair, {{"tp"}, {}})}); // two rows, and one
  auto product = b.einsum("bk,kn->bn", x, w);
  b.output(b.elementwise("max", {product, b.full(b.typeOf(product), 0)}));
  MF_ASSIGN(Executable executable, b.compile());

  MF_ASSIGN(Platform platform, Platform::create(executable.target));
  MF_ASSIGN(auto executor, Executor::load(platform, executable));
  auto put = [&](const char *name, const Shape &shape, const std::vector<float> &values) {
    return distributeArgument(platform, executable, name,
                              HostTensor::view(F32, shape, values.data()));
  };
  MF_ASSIGN(Array weight, put("w", {3, 2}, {1, -1, 2, 0, 3, 1}));
  MF_TRY(executor->bindNamed({{"w", weight}}));
  MF_ASSIGN(Array input, put("x", {2, 3}, {1, 2, 3, 6, 5, 4}));
  MF_ASSIGN(std::vector<Array> results, executor->run({{input}}));

  MF_ASSIGN(HostTensor y, results[0].assemble());
  for (float value : std::span(reinterpret_cast<const float *>(y.data()), y.size()))
    std::cout << value << '\n'; // 14, 2, 28, 0
  return {};
}

int main() {
  Status status = run();
  if (!status.ok())
    std::cerr << status.error().message() << '\n';
  return status.ok() ? 0 : 1;
}
