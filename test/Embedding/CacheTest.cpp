// The compile cache. Two caches on one folder stand for two processes, since they share nothing.

#include "Programs.h"
#include "meshfuse/Support/File.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>
#include <thread>

namespace meshfuse::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

/// It needs no kernel, so it compiles quickly; and it gathers, so it warns.
constexpr std::string_view kProgram = R"(mf.mesh @line = <["x"=2]>
  !t = tensor<3xf32, #mf.sharding<@line, [{"x"}]>>
  func.func @main(%x: !t) -> tensor<3xf32> {
    %y = mf.custom_call "add"(%x) config "1" : (!t) -> tensor<3xf32>
    return %y : tensor<3xf32>
  })";

class Cache : public ::testing::Test {
protected:
  void TearDown() override { fs::remove_all(folder); }

  /// Compiles in a new cache, checks the executable, and says whether that came from the disk.
  bool hitsDisk(const std::string &name = "p", int64_t maxDiskBytes = 1 << 20) {
    CompileCache cache({.directory = folder, .maxDiskBytes = maxDiskBytes});
    Executable executable = must(cache.compileSource(kProgram, name));
    auto executor = must(Executor::load(cpuPlatform(), executable, {{"add", addKernel}}));
    EXPECT_THAT(resultsOf(*executor, {{1, 2, 3}}), ElementsAre(Numbers{2, 3, 4}));
    return cache.statistics().diskHits == 1;
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }

  std::string folder = concat(::testing::TempDir(), "meshfuse-cache-", getpid());
  std::vector<std::string> warnings;
  CompileOptions listening{
      .onWarning = [this](const std::string &text) { warnings.push_back(text); }};
};

TEST_F(Cache, RepeatsTheExecutableAndItsWarnings) {
  auto fresh = must(serialize(must(compileSource(kProgram, "p", listening))));
  ASSERT_THAT(warnings, ElementsAre(HasSubstr("p:4:")));
  CompileCache first({.directory = folder});
  CompileCache second({.directory = folder});
  // The first caller does not listen.
  must(first.compileSource(kProgram, "p"));
  for (CompileCache *cache : {&first, &second, &second})
    EXPECT_EQ(must(serialize(must(cache->compileSource(kProgram, "p", listening)))), fresh);
  EXPECT_EQ(warnings, std::vector(4, warnings[0]));
  EXPECT_THAT(first.statistics(), FieldsAre(1, 0, 1));
  EXPECT_THAT(second.statistics(), FieldsAre(1, 1, 0));
}

TEST_F(Cache, TellsProgramsAndOptionsApart) {
  CompileCache cache;
  for (int round = 0; round < 2; ++round) {
    for (const CompileOptions &options :
         {CompileOptions{}, {.target = Target::CUDA}, {.arch = "x86-64"}, {.reduceInHalf = true}})
      EXPECT_EQ(must(cache.compileSource(kProgram, "p", options)).target, options.target);
    must(cache.compileSource(kProgram, "q"));
    must(cache.compileSource(concat("\n", kProgram), "p"));
    EXPECT_FALSE(cache.compileSource(kProgram, "p", {.forbidGathers = true}).ok());
    must(cache.compileSource(kProgram, "p", {.dumpDirectory = folder}));
  }
  EXPECT_THAT(cache.statistics(), FieldsAre(6, 0, 10));
  EXPECT_THAT(buildIdentity(), ::testing::ContainsRegex(R"(\+[0-9a-f]{64} on LLVM 22\.)"));
}

TEST_F(Cache, KnowsAModuleInAnotherContext) {
  CompileCache cache;
  for (const char *name : {"p", "p", "q"}) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    Executable executable = must(cache.compile(*must(parseProgram(kProgram, name, context))));
    EXPECT_THAT(executable.tensors[0].location, ::testing::StartsWith(name));
  }
  EXPECT_THAT(cache.statistics(), FieldsAre(1, 0, 2));
}

TEST_F(Cache, ReplacesDamagedEntries) {
  EXPECT_FALSE(hitsDisk("other"));
  std::string another = must(readFile(files()[0]));
  fs::remove_all(folder);
  EXPECT_FALSE(hitsDisk());
  fs::path entry = files()[0];
  std::string whole = must(readFile(entry));
  std::string flipped = whole;
  flipped.back() ^= 1;
  for (const std::string &damaged : {std::string(), whole.substr(0, 100), flipped, another}) {
    ASSERT_TRUE(writeFile(entry, damaged).ok());
    EXPECT_FALSE(hitsDisk());
    EXPECT_TRUE(hitsDisk());
  }
}

TEST_F(Cache, DropsWhatWasUsedLongestAgoAndWhatKilledWritersLeft) {
  EXPECT_FALSE(hitsDisk("a"));
  fs::path first = files()[0];
  auto room = static_cast<int64_t>(fs::file_size(first)) * 5 / 2;
  EXPECT_FALSE(hitsDisk("b", room));
  std::string abandoned = first.string() + ".1-0.tmp";
  for (const std::string &other : {abandoned, folder + "/notes.txt"})
    ASSERT_TRUE(writeFile(other, "half").ok());
  for (const fs::path &file : files())
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(2));
  EXPECT_TRUE(hitsDisk("a", room));
  EXPECT_FALSE(hitsDisk("c", room));
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(folder + "/notes.txt"));
  EXPECT_TRUE(hitsDisk("a", room));
  EXPECT_TRUE(hitsDisk("c", room));
  EXPECT_FALSE(hitsDisk("b", room));

  CompileCache small({.maxMemoryBytes = room});
  for (const char *name : {"a", "b", "a", "c", "a", "b"})
    must(small.compileSource(kProgram, name));
  EXPECT_THAT(small.statistics(), FieldsAre(2, 0, 4));
}

TEST_F(Cache, WarnsOfAFolderThatCannotBeWritten) {
  ASSERT_TRUE(writeFile(folder, "a file").ok());
  must(CompileCache({.directory = folder}).compileSource(kProgram, "p", listening));
  EXPECT_THAT(warnings.back(), AllOf(HasSubstr("not cached on disk"), HasSubstr(folder)));
}

TEST_F(Cache, IsFilledBySeveralAtOnce) {
  CompileCache shared({.directory = folder});
  std::vector<std::jthread> threads(4);
  for (std::jthread &thread : threads)
    thread = std::jthread([&] {
      hitsDisk();
      must(shared.compileSource(kProgram, "q"));
    });
  threads.clear();
  EXPECT_EQ(files().size(), 2U);
  EXPECT_TRUE(hitsDisk("p"));
  EXPECT_TRUE(hitsDisk("q"));
}

} // namespace
} // namespace meshfuse::testing
