// Programs built in C++: every op's values, and the errors of wrong calls.

#include "Programs.h"

namespace meshfuse::testing {
namespace {

using Value = ProgramBuilder::Value;
using Values = ProgramBuilder::Values;

class Building : public ::testing::Test {
protected:
  Value constant(ElementType type, const Shape &shape, const Numbers &numbers) {
    return b.constant(tensorOf(type, shape, numbers));
  }

  void expect(Value value, Numbers numbers) {
    b.output(value);
    expected.push_back(std::move(numbers));
  }

  ProgramBuilder b;
  Mesh line = b.mesh({{"x", 2}}, {1, 0});
  /// Holds 1, 2, 3 and 4, 5, 6.
  Value x = b.input("x", {F32, {2, 3}, b.shard(line, {{}, {"x"}})});
  std::vector<Numbers> expected;
};

TEST_F(Building, CoversEveryOp) {
  Value ids = constant(I32, {2}, {2, 0});
  Value one = b.full({I32, {}}, 1);
  Value twos = b.full(b.typeOf(x), 2);
  Value large = b.compare(ProgramBuilder::Comparison::Gt, x, twos);
  expect(b.div(b.sub(b.mul(x, x), b.add(x, twos)), twos), {-1, 0, 2, 5, 9, 14});
  expect(b.select(large, b.elementwise("neg", {x}), x), {1, 2, -3, -4, -5, -6});
  expect(b.cast(b.elementwise("not", {constant(I1, {2}, {1, 0})}), I32), {0, 1});
  expect(b.reshard(x, b.shard(b.mesh({{"y", 3}}), {{"y"}, {}})), {1, 2, 3, 4, 5, 6});
  expect(b.iota({I32, {2, 2}}, 1), {0, 1, 0, 1});
  // The exclusive or of Threefry's published words for a key and a counter of zero.
  expect(b.randomBits(b.full({I64, {}}, 0), {I32, {1}}),
         {static_cast<int32_t>(0x6b200159U ^ 0x99ba4efeU)});
  expect(b.broadcast(ids, {0}, {2, 2}), {2, 2, 0, 0});
  expect(b.reshape(b.transpose(x, {1, 0}), {6}), {1, 4, 2, 5, 3, 6});
  expect(b.slice(x, {1, 0}, {1, 2}, {1, 2}), {4, 6});
  expect(b.concat({ids, ids}, 0), {2, 0, 2, 0});
  expect(b.pad(ids, {1}, {4}, -7), {-7, 2, 0, -7});
  expect(b.gather(x, ids, 1), {3, 1, 6, 4});
  expect(b.gather(x, ids, 1, 1), {3, 4});
  expect(
      b.scatter(x, ids, constant(F32, {2}, {10, 20}), 1, {.add = true, .batch = 1, .unique = true}),
      {1, 2, 13, 24, 5, 6});
  expect(b.dynamicSlice(x, one, 1, 2), {2, 3, 5, 6});
  expect(b.dynamicUpdate(x, one, b.full({F32, {1, 3}}, 9), 0), {1, 2, 3, 9, 9, 9});
  expect(b.reduce(Reduction::Sum, b.cast(x, BF16), {1}, F32), {6, 15});
  expect(b.einsum("ak,bk->ab", x, x), {14, 32, 32, 77});
  expect(b.argmax(x, 1), {2, 2});
  expect(b.scan(Reduction::Prod, x, 1), {1, 2, 6, 4, 20, 120});
  Value flat = b.full({F32, {1, 2, 1, 1}}, 0);
  expect(b.attention(flat, flat, b.reshape(x, {1, 2, 1, 3}),
                     {.mask = b.full({I1, {1, 1, 1, 2}}, 1), .causal = 0, .scale = 2}),
         {1, 2, 3, 2.5, 3.5, 4.5});
  expect(b.customCall("add", {x, x}, {b.typeOf(x)}, {.factors = "ab,ab->ab", .config = "1"})[0],
         {3, 5, 7, 9, 11, 13});
  b.function("square", {b.typeOf(x)},
             [&](const Values &in) { return Values{b.mul(in[0], in[0])}; });
  expect(b.call("square", b.call("square", {x})).at(0), {1, 16, 81, 256, 625, 1296});

  // The text is the same program.
  Executable executable = must(compileSource(must(b.text()), "built"));
  auto executor = must(Executor::load(cpuPlatform(), executable, {{"add", addKernel}}));
  EXPECT_EQ(resultsOf(*executor, {counting(6, 1)}), expected);
}

TEST_F(Building, GivesTheLinesOfTheCaller) {
  int line = __LINE__ + 1;
  Value state = b.state("total", b.typeOf(x));
  EXPECT_THAT(errorOf(b.compile()),
              AllOf(HasSubstr(concat("BuilderTest.cpp:", line, ":")), HasSubstr("no update")));
  b.update(state, b.add(state, x, {"model.py", 7, 3}));
  Executable executable = must(b.compile());
  EXPECT_EQ(executable.results, std::vector{executable.arguments[1]});
  EXPECT_THAT(reportAsText(executable), HasSubstr("model.py:7:3"));

  line = __LINE__ + 1;
  Value wrong = b.add(x, b.transpose(x, {1, 0}));
  b.output(b.reshape(wrong, {-1}));
  EXPECT_THAT(errorOf(b.status()),
              AllOf(HasSubstr(concat("BuilderTest.cpp:", line, ":")), HasSubstr("mf.add")));
  EXPECT_EQ(errorOf(b.text()), errorOf(b.status()));
}

/// What building says after `build`, which is given a 2x3 input.
std::string complaintAbout(const std::function<void(ProgramBuilder &, Value)> &build) {
  ProgramBuilder b;
  build(b, b.input("x", {F32, {2, 3}}));
  return errorOf(b.text());
}

#define EXPECT_COMPLAINT(call, words)                                                              \
  EXPECT_THAT(complaintAbout([](ProgramBuilder &b, Value x) { call; }),                            \
              AllOf(HasSubstr("BuilderTest.cpp:"), HasSubstr(words)))

TEST(Mistakes, AreErrorsAtTheirLine) {
  EXPECT_COMPLAINT(b.mesh({{"x", 0}}), "size");
  EXPECT_COMPLAINT(b.shard(Mesh(), {{"y"}}), "no axis \"y\"");
  EXPECT_COMPLAINT(b.reshard(x, b.shard(b.mesh({{"y", 2}}), {{"y"}})), "dimension");
  EXPECT_COMPLAINT(b.input("", {F32, {-1}}), "-1");
  EXPECT_COMPLAINT(b.input("x", {F32, {}}), "two arguments are named");
  EXPECT_COMPLAINT(b.add(x, Value()), "value 1 was not made by this builder");
  EXPECT_COMPLAINT(b.output(ProgramBuilder().input("", {})), "not made by this builder");
  EXPECT_COMPLAINT(b.update(x, x), "only state");
  EXPECT_COMPLAINT(b.update(b.state("", {F32, {2}}), x), "differs from the state's");
  EXPECT_COMPLAINT(b.elementwise("exq", {x}), "no op \"exq\"");
  EXPECT_COMPLAINT(b.elementwise("max", {x}), "operands");
  EXPECT_COMPLAINT(b.elementwise("xor", {x, x}), "mf.xor");
  EXPECT_COMPLAINT(b.elementwise("reduce", {x}), "requires attribute");
  EXPECT_COMPLAINT(b.full({I8, {}}, 128), "cannot hold 128");
  EXPECT_COMPLAINT(b.full({I32, {}}, 0.5), "cannot hold 0.5");
  EXPECT_COMPLAINT(b.transpose(x, {0, 7}), "mf.transpose");
  EXPECT_COMPLAINT(b.reduce(Reduction::Sum, x, {-1}), "mf.reduce");
  EXPECT_COMPLAINT(b.concat({}, 0), "mf.concat");
  EXPECT_COMPLAINT(b.concat({x, x}, 2), "mf.concat");
  EXPECT_COMPLAINT(b.einsum("abc,d->cz", x, x), "mf.einsum");
  EXPECT_COMPLAINT(b.gather(x, b.full({I32, {}}, 0), 5, 9), "mf.gather");
  EXPECT_COMPLAINT(b.dynamicSlice(x, b.full({I32, {}}, 0), -1, 1), "mf.dynamic_slice");
  EXPECT_COMPLAINT(b.attention(x, x, x, {}), "mf.attention");
  EXPECT_COMPLAINT(b.customCall("k", {x}, {}, {}), "at least one result");
  EXPECT_COMPLAINT(b.call("f", {x}), "no function \"f\"");
  EXPECT_COMPLAINT(b.call("main", {x}), "no function \"main\"");
  EXPECT_COMPLAINT(b.function("f", {}, [&](auto &) { return Values{x}; }), "another function");
  EXPECT_COMPLAINT(b.function("f", {}, [&](auto &) { return b.call("f", {}); }), "no function");
  EXPECT_COMPLAINT(b.function("f", {}, [&](auto &) { return Values{b.input("", {})}; }), "outside");
  EXPECT_COMPLAINT((b.function("f", {{}}, std::identity()), b.call("f", {x})), "arguments differ");
}

} // namespace
} // namespace meshfuse::testing
