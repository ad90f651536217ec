// A host may set a global locale. What meshfuse writes for a parser must not follow it.

#include "Programs.h"
#include "meshfuse/Runtime/TensorFiles.h"

#include <filesystem>
#include <locale>

namespace meshfuse::testing {
namespace {

/// Writes 4096.5 as "4.096,5".
class German : public std::numpunct<char> {
protected:
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

class Locale : public ::testing::Test {
protected:
  void TearDown() override { std::locale::global(previous); }

  std::locale previous = std::locale::global(std::locale(std::locale::classic(), new German));
};

constexpr int64_t kSize = 4096;

TEST_F(Locale, ATensorFileComesBack) {
  std::string path = concat(::testing::TempDir(), "meshfuse-locale-", getpid(), ".npy");
  ASSERT_TRUE(writeNpy(path, tensorOf(F32, {kSize}, counting(kSize))).ok());
  Expected<HostTensor> read = readNpy(path);
  std::filesystem::remove(path);
  EXPECT_EQ(numbersOf(must(read)), counting(kSize));
}

TEST_F(Locale, AProgramIsBuiltAndRuns) {
  ProgramBuilder b;
  auto x = b.input("x", {F32, {kSize}, b.shard(b.mesh({{"x", 2}}), {{"x"}})});
  b.output(b.elementwise("abs", {x}));
  auto executor = must(Executor::load(cpuPlatform(), must(compileSource(must(b.text()), "p"))));
  EXPECT_THAT(resultsOf(*executor, {counting(kSize)}), ::testing::ElementsAre(counting(kSize)));
}

} // namespace
} // namespace meshfuse::testing
