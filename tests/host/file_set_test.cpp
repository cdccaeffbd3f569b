#include "host/files/file_set.hpp"

#include <fstream>
#include <thread>

#include "host/files/file.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

struct FilePair {
  void write(std::string_view text) const {
    host::replace_files(folder.path, [&](const std::string& draft) {
      for (const char* name : {"/a", "/b"}) host::write_file(draft + name, {text});
    });
  }
  std::string read(const char* name) const { return host::read_file(folder.path + name, 100); }

  TemporaryFolder folder;
};

}  // namespace

TEST_CASE_FIXTURE(FilePair, "files that are replaced between two reads are read again") {
  write("old");
  std::string seen;
  host::read_files(folder.path + "/a", [&] {
    seen = read("/a");
    if (seen == "old") write("new");
    seen += read("/b");
  });
  CHECK(seen == "newnew");
}

TEST_CASE_FIXTURE(FilePair, "two writers of a set take turns") {
  const auto write_often = [&](const char* text) {
    for (int i = 0; i < 10; ++i) CHECK_NOTHROW(write(text));
  };
  std::thread other(write_often, "one");
  write_often("two");
  other.join();
  CHECK(read("/a") == read("/b"));
  CHECK(host::files_below(folder.path).size() == 2);
}

TEST_CASE_FIXTURE(FilePair, "a file that is written to while it is read is refused") {
  const std::string path = folder.write("a", "short");
  const host::InputFile file(path);
  file.require_unchanged();
  std::ofstream(path) << "much longer";
  CHECK_REFUSED(file.require_unchanged(), "was written to while it was being read");
}

}  // namespace opdock::test
