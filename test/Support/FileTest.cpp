#include "meshfuse/Support/File.h"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/resource.h>

namespace meshfuse {
namespace {

namespace fs = std::filesystem;

class File : public testing::Test {
protected:
  void SetUp() override { fs::create_directory(folder); }
  void TearDown() override { fs::remove_all(folder); }

  int64_t countFiles() const {
    return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
  }

  /// Writes `path`, and gives the path that the file had before it was renamed.
  std::string findTemporary() const {
    int watcher = inotify_init();
    alignas(inotify_event) std::array<char, 1024> event = {};
    if (inotify_add_watch(watcher, folder.c_str(), IN_MOVED_FROM) >= 0 && writeFile(path, "").ok())
      EXPECT_GT(read(watcher, event.data(), event.size()), 0);
    close(watcher);
    return folder + "/" + &event[offsetof(inotify_event, name)];
  }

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

TEST_F(File, KeepsThePermissionsOfWhatItReplaces) {
  ASSERT_TRUE(writeFile(path, "old").ok());
  for (fs::perms wanted : {fs::perms::owner_read | fs::perms::owner_write, fs::perms::all}) {
    fs::permissions(path, wanted);
    ASSERT_TRUE(writeFile(path, "new").ok());
    EXPECT_EQ(fs::status(path).permissions(), wanted);
  }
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
  EXPECT_EQ(countFiles(), 1);
}

TEST_F(File, AWriteRemovesWhatAKilledWriterLeftButNotWhatALiveOneHas) {
  std::string temporary = findTemporary();
  if (!temporary.ends_with(".tmp"))
    GTEST_SKIP() << "inotify cannot watch " << folder;
  ASSERT_TRUE(writeFile(temporary, "half").ok());
  int writer = open(temporary.c_str(), O_WRONLY);
  ASSERT_EQ(flock(writer, LOCK_EX), 0);
  ASSERT_TRUE(writeFile(path, "first").ok());
  EXPECT_EQ(*readFile(path), "first");
  EXPECT_EQ(*readFile(temporary), "half");

  close(writer);
  ASSERT_TRUE(writeFile(path, "second").ok());
  EXPECT_EQ(*readFile(path), "second");
  EXPECT_EQ(countFiles(), 1);
}

TEST_F(File, WritersOfOnePathDoNotDisturbEachOther) {
  std::vector<std::jthread> writers;
  for (char letter : {'a', 'b', 'c', 'd'})
    writers.emplace_back([this, letter] {
      for (int round = 0; round < 25; ++round) {
        ASSERT_TRUE(writeFile(path, std::string(10000, letter)).ok());
        std::string text = *readFile(path);
        ASSERT_EQ(text, std::string(10000, text[0]));
      }
    });
  writers.clear();
  EXPECT_EQ(countFiles(), 1);
}

} // namespace
} // namespace meshfuse
