// Quantities and JSON files, as people write them.

#include "Formats/Json.h"

#include <gmock/gmock.h>

namespace meshfuse::planner {
namespace {

using testing::HasSubstr;

TEST(Quantity, ReadsUnits) {
  using enum Quantity;
  for (auto [text, kind, value] : std::initializer_list<std::tuple<const char *, Quantity, double>>{
           {"80GB", Size, 80e9},
           {"80Gb", Size, 80e9},
           {" 80 gib ", Size, 80.0 * (1 << 30)},
           {"1.5e3", Size, 1500},
           {"600 GB/s", ByteRate, 600e9},
           {"200 Gbit/s", ByteRate, 25e9},
           {"312 TFLOPS", OperationRate, 312e12},
           {"5us", Time, 5e-6},
           {"2 min", Time, 120}}) {
    Expected<double> parsed = parseQuantity(text, kind);
    ASSERT_TRUE(parsed.ok()) << text;
    EXPECT_DOUBLE_EQ(*parsed, value) << text;
  }
}

TEST(Quantity, RefusesWhatIsUnclear) {
  for (const char *text :
       {"", "GB", "80G", "80Gbit", "1,5GB", "-1", "nan", "inf", "1e308GB", "5s", "9EiB"})
    EXPECT_FALSE(parseSize(text).ok()) << text;
  EXPECT_THAT(parseQuantity("200Gb/s", Quantity::ByteRate).error().message(),
              HasSubstr("bits or bytes"));
}

TEST(Quantity, PrintsThreeDigits) {
  EXPECT_EQ(formatQuantity(1536, Quantity::Size), "1.50 KiB");
  EXPECT_EQ(formatQuantity(12, Quantity::Size), "12 B");
  EXPECT_EQ(formatQuantity(0.01234, Quantity::Time), "12.3 ms");
  EXPECT_EQ(formatQuantity(0, Quantity::Time), "0 s");
  EXPECT_EQ(formatQuantity(312e12, Quantity::OperationRate), "312 TFLOP/s");
}

Expected<int64_t> readCount(const std::string &text) {
  MF_ASSIGN(JsonFile file, JsonFile::parse(text, "f.json", "counts", 1));
  int64_t count = file.root()["outer"]["count"].integer(1, 9);
  MF_TRY(file.finish());
  return count;
}

TEST(Json, TakesMarksLineEndsAndAnyLetterCase) {
  Expected<int64_t> count = readCount("\xEF\xBB\xBF{\r\n\"OUTER\": {\"Count\": 8.0}}\r\n");
  ASSERT_TRUE(count.ok()) << count.error().message();
  EXPECT_EQ(*count, 8);
}

TEST(Json, NamesThePlaceAndWhatWasExpected) {
  for (auto [text, message] : std::initializer_list<std::pair<const char *, const char *>>{
           {R"({"outer": {"count": "8"}})",
            R"(f.json: outer.count: expected a whole number from 1 to 9, not "8")"},
           {R"({"outer": {"cuont": 8}})", R"(outer: there is no key "cuont"; the keys are count)"},
           {R"({"outer": {"count": 8}, "x": 1})", R"(f.json: there is no key "x")"},
           {R"({"outer": {}})", "outer.count: expected a whole number from 1 to 9, but it is miss"},
           {R"({"outer": []})", "outer: expected an object, not a list"},
           {R"({"outer": {"count": 1, "count": 2}})", R"(has the key "count" twice)"},
           {R"({"outer": {"count": 1, "Count": 2}})", "twice, in different letter cases"},
           {R"({"version": 2, "new": 1})", "reads versions up to 1"},
           {R"({"format": "plan"})", R"(format: expected one of "counts", not "plan")"},
           {"{\n\"outer\" 1}", "line 2, column 9"}}) {
    Expected<int64_t> count = readCount(text);
    ASSERT_FALSE(count.ok()) << text;
    EXPECT_THAT(count.error().message(), HasSubstr(message));
  }
}

} // namespace
} // namespace meshfuse::planner
