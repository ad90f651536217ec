#include "meshfuse/Support/File.h"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>

#include <sys/resource.h>

namespace meshfuse {
namespace {

namespace fs = std::filesystem;

class File : public testing::Test {
protected:
  void SetUp() override { fs::create_directory(folder); }
  void TearDown() override { fs::remove_all(folder); }

  std::string folder = concat(testing::TempDir(), "meshfuse-file-", getpid());
  std::string path = folder + "/data";
};

TEST_F(File, ReadsAndMapsWhatWasWritten) {
  std::string text = std::string(100000, 'a') + '\0' + 'z';
  ASSERT_TRUE(writeFile(path, text).ok());
  EXPECT_EQ(*readFile(path), text);
  MappedFile mapped = *MappedFile::open(path);

  ASSERT_TRUE(writeFile(path, "").ok());
  EXPECT_TRUE(MappedFile::open(path)->bytes().empty());
  ASSERT_EQ(mapped.bytes().size(), text.size());
  EXPECT_EQ(mapped.bytes().back(), std::byte{'z'});
}

TEST_F(File, WritesThroughALink) {
  ASSERT_TRUE(writeFile(path, "old").ok());
  fs::create_symlink(path, folder + "/link");
  ASSERT_TRUE(writeFile(folder + "/link", "new").ok());
  EXPECT_EQ(*readFile(path), "new");
}

TEST_F(File, NamesThePathAndTheCause) {
  EXPECT_EQ(readFile(path).error().message(),
            "cannot read '" + path + "': No such file or directory");
  EXPECT_EQ(readFile(folder).error().message(), "cannot read '" + folder + "': Is a directory");
  EXPECT_EQ(MappedFile::open(folder).error().message(),
            "cannot read '" + folder + "': it is not a regular file");
  EXPECT_EQ(writeFile(folder, "x").error().message(),
            "cannot write '" + folder + "': Is a directory");
  EXPECT_EQ(writeFile(path + "/x", "x").error().message(),
            "cannot write '" + path + "/x': No such file or directory");
}

TEST_F(File, AFailedWriteLeavesTheOldFileAndNothingElse) {
  ASSERT_TRUE(writeFile(path, "old").ok());
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  rlimit small = {10, usual.rlim_max};
  auto *handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  Status status = writeFile(path, std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  ASSERT_FALSE(status.ok());
  EXPECT_EQ(status.error().message(), "cannot write '" + path + "': File too large");
  EXPECT_EQ(*readFile(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), fs::directory_iterator()), 1);
}

} // namespace
} // namespace meshfuse
