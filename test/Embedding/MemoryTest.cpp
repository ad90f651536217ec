// Who holds which memory: donation, weights that are shared or bound again, and state.

#include "Programs.h"

#include <thread>

namespace meshfuse::testing {
namespace {

using ::testing::ElementsAre;

class Memory : public ::testing::TestWithParam<Target> {
protected:
  std::unique_ptr<Executor> load(const ProgramBuilder &b) {
    static CompileCache cache;
    return must(Executor::load(
        platform, must(cache.compileSource(must(b.text()), "", {.target = GetParam()}))));
  }

  /// How x gets to a result of the same size.
  enum class Path : uint8_t { OneKernel, CommunicationThenKernel, KernelThenCommunication };

  /// Negates x.
  std::unique_ptr<Executor> loadNegation(Path path = Path::KernelThenCommunication) {
    ProgramBuilder b;
    Mesh pair = b.mesh({{"x", 2}});
    Sharding rows = b.shard(pair, {{"x"}, {}});
    Sharding columns = b.shard(pair, {{}, {"x"}});
    auto x = b.input("x", {F32, {2, 2}, rows});
    auto y =
        b.elementwise("neg", {path == Path::CommunicationThenKernel ? b.reshard(x, columns) : x});
    b.output(path == Path::KernelThenCommunication ? b.reshard(b.reshard(y, rows), columns) : y);
    return load(b);
  }

  /// `q * k + v + (a + b) + plain` for each of `rows` rows, where q, k and v are thirds of x @ qkv.
  std::unique_ptr<Executor> loadLayer(int64_t rows) {
    ProgramBuilder b;
    Mesh pair = b.mesh({{"x", 2}});
    auto x = b.input("x", {F32, {rows, 2}});
    auto fused =
        b.einsum("rk,kn->rn", x, b.weight("qkv", {F32, {2, 6}, b.shard(pair, {{}, {"x"}})}));
    auto third = [&](int64_t index) { return b.slice(fused, {0, 2 * index}, {rows, 2}); };
    auto vector = [&](const char *name) {
      return b.weight(name, {F32, {2}, b.shard(pair, {{"x"}})});
    };
    auto spread = [&](ProgramBuilder::Value value) { return b.broadcast(value, {1}, {rows, 2}); };
    auto first = vector("a");
    auto y = b.add(b.add(b.mul(third(0), third(1)), third(2)), spread(b.add(first, vector("b"))));
    b.output(b.add(y, spread(vector("plain"))));
    return load(b);
  }

  static std::vector<Array> weightsOf(const Executor &layer) {
    return {argumentOf(layer, 1, counting(12)), argumentOf(layer, 2, {100, 100}),
            argumentOf(layer, 3, {1000, 1000}), argumentOf(layer, 4, {10000, 10000})};
  }

  /// For x = [1, 0], which picks the first row of qkv.
  static Numbers firstRow(Executor &layer) { return resultsOf(layer, {{1, 0}})[0]; }

  Platform platform = must(Platform::create(GetParam()));
};

TEST_P(Memory, OfADonatedInputHoldsTheResult) {
  auto executor = loadNegation();
  Array x = argumentOf(*executor, 0, {1, 2, 3, 4});
  void *address = x.data(1);
  int64_t before = platform.allocatedBytes();
  Array y = must(executor->run({{x}}, {.donate = {0, 0}}))[0];
  EXPECT_EQ(numbersOf(y), (Numbers{-1, -2, -3, -4}));
  EXPECT_EQ(y.data(1), address);
  EXPECT_EQ(platform.allocatedBytes(), before);

  EXPECT_TRUE(x.isDonated());
  EXPECT_EQ(x.data(1), nullptr);
  EXPECT_THAT(errorOf(executor->run({{x}})), AllOf(HasSubstr("\"x\""), HasSubstr("donated")));
  for (const std::string &error :
       {errorOf(x.assemble()), errorOf(x.readShard(0)), errorOf(x.setToZero()), errorOf(x.share())})
    EXPECT_THAT(error, HasSubstr("donated"));
}

TEST_P(Memory, OfAnInputThatIsStillReadHoldsALaterResult) {
  auto executor = loadNegation(Path::OneKernel);
  Array x = argumentOf(*executor, 0, {1, 2, 3, 4});
  int64_t before = platform.allocatedBytes();
  std::vector<Array> donated;
  for (int run = 1; run <= 5; ++run) {
    donated.push_back(x);
    x = must(executor->run({{x}}, {.donate = {0}}))[0];
    EXPECT_EQ(platform.allocatedBytes(), before + (run == 1 ? 0 : 16));
  }
  EXPECT_EQ(numbersOf(x), (Numbers{-1, -2, -3, -4}));
}

TEST_P(Memory, OfAnInputThatPeersReadHoldsNoResultOfThatRun) {
  auto executor = loadNegation(Path::CommunicationThenKernel);
  Array x = argumentOf(*executor, 0, {1, 2, 3, 4});
  void *address = x.data(1);
  Array y = must(executor->run({{x}}, {.donate = {0}}))[0];
  EXPECT_EQ(numbersOf(y), (Numbers{-1, -2, -3, -4}));
  EXPECT_NE(y.data(1), address);
}

TEST_P(Memory, IsNotTakenFromOthersOrByARefusedRun) {
  auto executor = loadNegation();
  Array x = argumentOf(*executor, 0, {1, 2, 3, 4});
  EXPECT_THAT(errorOf(executor->run({{x}}, {.donate = {0, 1}})), HasSubstr("input 1 cannot be"));
  EXPECT_FALSE(executor->run({{x, x}}, {.donate = {0}}).ok());
  Array kept = must(x.share());
  Array wrapped = must(Array::wrap(platform, x.layout(), {{0, x.data(0)}, {1, x.data(1)}}));
  for (const Array &given : {x, wrapped}) {
    EXPECT_EQ(numbersOf(must(executor->run({{given}}, {.donate = {0}}))[0]),
              (Numbers{-1, -2, -3, -4}));
    EXPECT_TRUE(given.isDonated());
    EXPECT_EQ(numbersOf(kept), (Numbers{1, 2, 3, 4}));
  }
}

TEST_P(Memory, HoldsOneCopyOfWhatTwoExecutorsPrepare) {
  auto prefill = loadLayer(2);
  auto decode = loadLayer(1);
  ASSERT_GE(std::ranges::count(decode->executable().tensors, Role::Prepared, &Tensor::role), 4);
  std::vector<Array> weights = weightsOf(*decode);
  ASSERT_TRUE(prefill->bind(weights).ok());
  int64_t once = platform.allocatedBytes();
  ASSERT_TRUE(decode->bind(weights).ok());
  EXPECT_EQ(platform.allocatedBytes(), once);
  // Neither keeps qkv, a or b.
  weights.clear();
  EXPECT_EQ(platform.allocatedBytes(), once - (12 + 2 + 2) * 4);

  // A change for one leaves the other as it was, and so does its end.
  ASSERT_TRUE(prefill->bindNamed({{"qkv", argumentOf(*prefill, 1, Numbers(12, 1))}}).ok());
  EXPECT_THAT(resultsOf(*prefill, {{1, 0, 1, 1}})[0], ElementsAre(11102, 11102, 11106, 11106));
  EXPECT_EQ(firstRow(*decode), (Numbers{11104, 11108}));
  prefill.reset();
  EXPECT_EQ(firstRow(*decode), (Numbers{11104, 11108}));
  decode.reset();
  EXPECT_EQ(platform.allocatedBytes(), 0);
}

TEST_P(Memory, OfAWeightThatChangedBetweenBindingsIsNotShared) {
  auto first = loadLayer(1);
  auto second = loadLayer(1);
  std::vector<Array> weights = weightsOf(*first);
  ASSERT_TRUE(first->bind(weights).ok());
  ASSERT_TRUE(weights[0].assign(tensorOf(F32, {2, 6}, Numbers(12, 2))).ok());
  ASSERT_TRUE(second->bind(weights).ok());
  EXPECT_EQ(firstRow(*first), (Numbers{11104, 11108}));
  EXPECT_EQ(firstRow(*second), (Numbers{11106, 11106}));
}

TEST_P(Memory, OfWeightsIsBoundPieceByPiece) {
  auto layer = loadLayer(1);
  std::vector<Array> weights = weightsOf(*layer);
  auto complaint = [&] { return errorOf(layer->run({{argumentOf(*layer, 0, {1, 0})}})); };
  ASSERT_TRUE(layer->bindNamed({{"qkv", weights[0]}, {"a", weights[1]}}).ok());
  EXPECT_THAT(complaint(), HasSubstr("argument 3 (\"b\""));
  ASSERT_TRUE(layer->bindArguments({{3, weights[2]}, {4, weights[3]}}).ok());
  EXPECT_EQ(firstRow(*layer), (Numbers{11104, 11108}));

  ASSERT_TRUE(layer->bindNamed({{"plain", weights[1]}}).ok());
  EXPECT_EQ(firstRow(*layer), (Numbers{1204, 1208}));
  ASSERT_TRUE(layer->bindNamed({{"a", weights[2]}}).ok());
  EXPECT_THAT(complaint(), AllOf(HasSubstr("(\"b\""), HasSubstr("must be bound again")));
  ASSERT_TRUE(layer->bindNamed({{"b", weights[2]}}).ok());

  EXPECT_THAT(errorOf(layer->bindNamed({{"c", weights[1]}})),
              HasSubstr("there are \"x\", \"qkv\""));
  EXPECT_THAT(errorOf(layer->bindNamed({{"x", weights[1]}})), HasSubstr("is no weight"));
  EXPECT_THAT(errorOf(layer->bindArguments({{5, weights[1]}})), HasSubstr("no argument 5"));
  EXPECT_THAT(errorOf(layer->bindNamed({{"a", weights[1]}, {"qkv", weights[1]}})),
              HasSubstr("must be 2x6xf32"));
  EXPECT_EQ(firstRow(*layer), (Numbers{2104, 2108}));
}

TEST_P(Memory, OfStateIsSharedResetAndDonated) {
  ProgramBuilder b;
  auto total = b.state("total", {F32, {3}, b.shard(b.mesh({{"x", 2}}), {{"x"}})});
  b.update(total, b.add(total, b.full({F32, {3}}, 1)));
  std::array executors = {load(b), load(b)};
  Array state = must(Array::zeros(platform, must(argumentLayout(executors[0]->executable(), 0))));
  for (const auto &executor : executors)
    must(executor->run({{state}}));
  EXPECT_EQ(numbersOf(state), Numbers(3, 2));
  EXPECT_THAT(errorOf(state.assign(tensorOf(F32, {1}, {0}))), HasSubstr("the tensor is 1xf32"));
  ASSERT_TRUE(state.setToZero().ok());
  Array next = must(executors[0]->run({{state}}, {.donate = {0}}))[0];
  EXPECT_TRUE(state.isDonated());
  EXPECT_EQ(numbersOf(next), Numbers(3, 1));
}

TEST_P(Memory, IsSafeAmongThreadsAndOutlivesExecutorAndPlatform) {
  auto executor = loadNegation();
  Array contested = argumentOf(*executor, 0, {1, 2, 3, 4});
  std::vector<std::optional<Array>> results(4);
  std::vector<std::jthread> threads;
  for (int index = 0; index < 4; ++index)
    threads.emplace_back([&, index] {
      if (Expected<HostTensor> read = contested.assemble(); read.ok())
        EXPECT_EQ(numbersOf(*read), (Numbers{1, 2, 3, 4}));
      if (auto won = executor->run({{contested}}, {.donate = {0}}); won.ok())
        EXPECT_EQ(numbersOf(won->front()), (Numbers{-1, -2, -3, -4}));
      for (int run = 0; run < 5; ++run)
        results[index] = must(
            executor->run({{argumentOf(*executor, 0, Numbers(4, index))}}, {.donate = {0}}))[0];
    });
  threads.clear();
  executor.reset();
  platform = cpuPlatform();
  for (int index = 0; index < 4; ++index)
    EXPECT_EQ(numbersOf(*results[index]), Numbers(4, -index));
}

INSTANTIATE_TEST_SUITE_P(Cpu, Memory, ::testing::Values(Target::CPU));
#ifdef MESHFUSE_HAS_EMULATOR
INSTANTIATE_TEST_SUITE_P(EmulatedCuda, Memory, ::testing::Values(Target::CUDA));
#endif

} // namespace
} // namespace meshfuse::testing
