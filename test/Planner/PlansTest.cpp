// Outlines, plan files, and what a plan writes into a program.

#include "meshfuse/Planner/Plan.h"

#include <gmock/gmock.h>

namespace meshfuse::planner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// "table" is tied, "h.1.w" is transposed before anything else runs, and "h.0" has a cache.
constexpr const char *kTied = R"(
!t = tensor<4x4xf32>
func.func @layer(%x: !t, %w: !t) -> !t {
  %y = mf.einsum "bk,kn->bn" %x, %w : (!t, !t) -> !t
  return %y : !t
}
func.func @main(%x: !t, %late: !t {mf.name = "h.1.w", mf.weight},
                %unread: !t {mf.name = "spare", mf.weight}, %table: !t {mf.name = "table", mf.weight},
                %a: !t {mf.name = "h.0.in.w", mf.weight}, %b: !t {mf.name = "h.0.out.w", mf.weight},
                %cache: !t {mf.name = "cache.0", mf.alias = 1},
                %kept: !t {mf.name = "kept", mf.alias = 2}) -> (!t, !t, !t) {
  %turned = mf.transpose %late dims [1, 0] : !t to !t
  %0 = mf.add %x, %table : !t
  %1 = func.call @layer(%0, %a) : (!t, !t) -> !t
  %2 = mf.max %1, %cache : !t
  %3 = func.call @layer(%2, %b) : (!t, !t) -> !t
  %4 = mf.einsum "bk,nk->bn" %3, %turned : (!t, !t) -> !t
  %5 = mf.sub %4, %table : !t
  return %5, %2, %kept : !t, !t, !t
})";

constexpr const char *kOpinionated = R"(
module attributes {mf.pipeline = {microbatches = 2}, mf.training = {zero = 1}} {
  mf.mesh @pair = <["dp"=2]>
  func.func @main(%w: tensor<8xf32, #mf.sharding<@pair, [{"dp"} unit 2]>> {mf.name = "w", mf.trainable},
                  %x: tensor<8xf32> {mf.batch = 0}) -> tensor<f32> {
    %sum = mf.reduce sum %x dims [0] : tensor<8xf32> to tensor<f32>
    return %sum : tensor<f32>
  }
})";

/// The planned program, or the error.
std::string applyText(const char *source, const std::string &json) {
  Expected<Plan> plan = Plan::parse(json, "plan.json");
  if (!plan.ok())
    return plan.error().message();
  Expected<Model> planned = applyPlan({source, "program.mlir"}, *plan);
  if (!planned.ok())
    return planned.error().message();
  Expected<ModelOutline> reread = outline(*planned);
  EXPECT_TRUE(reread.ok()) << reread.error().message();
  return planned->source;
}

/// For each op of `@main` in order: its tag, or '-'.
std::string listTags(const std::string &source) {
  std::istringstream lines(source.substr(source.find("@main")));
  constexpr std::string_view kTag = "mf.stage = ";
  std::string tags;
  for (std::string line; std::getline(lines, line);) {
    size_t tag = line.find(kTag);
    if (line.starts_with("    %"))
      tags += tag == std::string::npos ? '-' : line[tag + kTag.size()];
  }
  return tags;
}

TEST(Outline, OrdersLayersByTheirFirstUseWithTheInputs) {
  Expected<ModelOutline> model = outline({kTied, "tied.mlir"});
  ASSERT_TRUE(model.ok()) << model.error().message();
  std::vector<std::string> layers;
  for (const ModelLayer &layer : model->layers)
    layers.push_back(concat(layer.name, ' ', layer.flops));
  EXPECT_THAT(layers, ElementsAre("table 0", "h.0 256", "h.1 128"));
  std::vector<std::string> tensors;
  for (const ModelTensor &tensor : model->tensors)
    tensors.push_back(concat(tensor.name, ' ', "IWS"[static_cast<int>(tensor.kind)], tensor.layer));
  EXPECT_THAT(tensors, ElementsAre("%0 I0", "h.1.w W2", "spare W2", "table W0", "h.0.in.w W1",
                                   "h.0.out.w W1", "cache.0 S1", "kept S2"));
  EXPECT_FALSE(model->trains);
}

TEST(ApplyPlan, TagsOnlyTheFirstReaders) {
  std::string source = applyText(kTied, R"({
    "stages": [{"devices": [0]}, {"devices": [1]}, {"devices": [2]}],
    "tensors": {"table": {"stage": 0}, "h.0.in.w": {"stage": 1}, "h.1.w": {"stage": 2}}})");
  // The cache and "h.0.out.w" are left out, so they go where the data is.
  EXPECT_EQ(listTags(source), "-01112-") << source;
  EXPECT_THAT(source, HasSubstr("stages = [@stage0, @stage1, @stage2]"));
}

// The mask has 16 bytes, and what it is made from 8.
TEST(ApplyPlan, CutsWhereTheFewestBytesCross) {
  constexpr const char *kMasked = R"(
  !v = tensor<2xf32>
  !m = tensor<2x8xf32>
  func.func @main(%x: !v, %a: !v {mf.name = "a", mf.weight}, %b: !m {mf.name = "b", mf.weight}) -> !m {
    %0 = mf.add %x, %a : !v
    %1 = mf.broadcast %0 dims [0] : !v to !m
    %2 = mf.compare le %1, %1 : (!m, !m) -> tensor<2x8xi1>
    %3 = mf.select %2, %b, %b : (tensor<2x8xi1>, !m, !m) -> !m
    return %3 : !m
  })";
  std::string source = applyText(kMasked, R"({
    "stages": [{"devices": [0]}, {"devices": [1]}], "tensors": {"b": {"stage": 1}}})");
  ASSERT_THAT(source, HasSubstr("@main"));
  EXPECT_EQ(listTags(source), "0111") << source;
}

TEST(ApplyPlan, ShardsWhatIsCalledWithOrReturned) {
  std::string source = applyText(kTied, R"({"stages": [{"axes": ["tp"], "shape": [3]}],
    "tensors": {"h.0.in.w": [null, "tp"], "kept": ["tp", null], "%0": ["tp", null]}})");
  EXPECT_THAT(source, HasSubstr(R"([{}, {"tp"}]>> {mf.any_layout, mf.name = "h.0.in.w")"));
  EXPECT_THAT(source,
              HasSubstr(R"(%arg0: tensor<4x4xf32, #mf.sharding<@stage0, [{"tp"}, {}]>> l)"));
  EXPECT_THAT(source, Not(HasSubstr("mf.pipeline")));
}

TEST(ApplyPlan, KeepsWhatTheProgramSays) {
  auto with = [](const std::string &members) {
    return applyText(kOpinionated,
                     R"({"stages": [{"axes": ["dp"], "shape": [2]}], )" + members + "}");
  };
  std::string source = with(R"("schedule": "gpipe", "tensors": {"w": ["dp"]})");
  for (const char *kept : {"unit 2", "zero = 1", R"({microbatches = 2 : i64, schedule = "gpipe"})"})
    EXPECT_THAT(source, HasSubstr(kept));
  EXPECT_THAT(source, Not(HasSubstr("any_layout")));
  EXPECT_THAT(with(R"("tensors": {"w": [null]})"),
              HasSubstr(R"("w": the program shards it as [{"dp"} unit 2], and the plan as [{}])"));
  EXPECT_THAT(with(R"("tensors": {"w": {"mesh": {"devices": [1]}}})"), HasSubstr("another mesh"));
  EXPECT_THAT(with(R"("microbatches": 4)"), HasSubstr("differ in microbatches"));
  EXPECT_THAT(with(R"("zero": 2)"), HasSubstr("differ in zero"));
}

TEST(ApplyPlan, RefusesWhatDoesNotFitTheProgram) {
  auto with = [](const std::string &members) {
    return applyText(kTied, R"({"stages": [{}], )" + members + "}");
  };
  EXPECT_THAT(with(R"("tensors": {"tabel": []})"), HasSubstr(R"(the nearest is "table")"));
  EXPECT_THAT(with(R"("tensors": {"table": [null]})"), HasSubstr("1 dimension, but it has 2"));
  EXPECT_THAT(with(R"("zero": 1)"), HasSubstr("has no 'mf.training'"));
  EXPECT_THAT(with(R"("schedule": "1f1c")"), HasSubstr("1f1c"));
  EXPECT_FALSE(applyPlan({kTied, "tied.mlir"}, Plan()).ok());
}

TEST(PlanFile, ReadsWhatItWrites) {
  Plan plan{.stages = {*Mesh::create({{"dp", 2}, {"a \"b\"", 2}}, {4, 5, 6, 7}),
                       *Mesh::create({{"dp", 3}}, {2, 0, 1})},
            .tensors = {{"free", {}},
                        {"scalar", {.dims = AxisNames()}},
                        {"W", {.dims = AxisNames{{}, {"a \"b\"", "dp"}}}},
                        {"w", {1, AxisNames{{"dp"}}}},
                        {"whole", {.mesh = *Mesh::create({}, {9})}}},
            .microbatches = 8,
            .schedule = "zb-h1",
            .recompute = {1},
            .zero = 2,
            .recomputeCalls = true};
  EXPECT_THAT(plan.toJson(), HasSubstr(R"("w": {"stage": 1, "dims": ["dp"]},)"));
  EXPECT_THAT(plan.toJson(), HasSubstr(R"("devices": "4-7")"));
  Expected<Plan> reread = Plan::parse(plan.toJson(), "plan.json");
  ASSERT_TRUE(reread.ok()) << reread.error().message();
  EXPECT_TRUE(*reread == plan);
}

TEST(PlanFile, NamesThePlaceAndTheCause) {
  const std::string pair = R"({"stages": [{"axes": ["tp"], "shape": [2]}], )";
  const std::string huge = R"({"axes": ["x"], "shape": [1048576]})";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{}", "plan.json: stages: expected a list of meshes"},
      {R"({"stages": []})", "plan.json: stages: expected from 1 to"},
      {R"({"stages": [null]})", "stages[0]: expected a mesh"},
      {R"({"version": 2, "stages": [{}]})", "reads versions up to 1"},
      {R"({"stages": [{"axes": ["a"]}]})", "stages[0]: expected a mesh, with a size"},
      {R"({"stages": [{"devices": [0, 1]}]})", "but 2 devices are listed"},
      {R"({"stages": [{"devices": "3-1"}]})", "stages[0].devices: expected a list, or a range"},
      {concat(R"({"stages": [)", huge, ',', huge, ',', huge, ',', huge, ',', huge, "]}"),
       "places together"},
      {pair + R"("micro_batches": 2})", R"(no key "micro_batches")"},
      {pair + R"("recompute": [1]})", "recompute: there is no stage 1"},
      {pair + R"("tensors": {"w": ["dp"]}})", R"(tensors["w"]: there is no axis "dp")"},
      {pair + R"("tensors": {"w": ["tp", "tp"]}})", "is used twice"},
      {pair + R"("tensors": {"w": [0]}})", R"(tensors["w"][0]: expected null, the name of)"},
      {pair + R"("tensors": {"w": "tp"}})", "expected a list such as"},
      {pair + R"("tensors": {"w": {"stage": 1}}})", "there is no stage 1"}};
  for (const auto &[json, message] : cases)
    EXPECT_THAT(applyText(kTied, json), HasSubstr(message)) << json;
}

} // namespace
} // namespace meshfuse::planner
