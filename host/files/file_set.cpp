// No system call renames several files, and the folder may hold the user's files too, so it cannot
// be exchanged. Instead, each name briefly becomes a symbolic link that passes through one more:
//
//   NAME -> STAGE/current/NAME        STAGE/current -> old, and then -> new
//
// Renaming that one link switches all names at once. Then the files are moved over their links.
#include "host/files/file_set.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>
#include <tuple>

#include "host/files/descriptor.hpp"
#include "host/files/file.hpp"
#include "host/files/replacement.hpp"
#include "opdock/error.hpp"

namespace opdock::host {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStageEnd = ".stage";

// Lets one writer at a time replace a folder's files. It is a file, as NFS shares no folder's lock.
class WriterLock {
 public:
  explicit WriterLock(const std::string& folder) : path_(folder + "/.opdock-lock") {
    // The writer before removes the file that this one has waited for.
    for (struct stat status{}; status.st_nlink == 0;) {
      file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
      if (!file_) fail("cannot write to ", folder, ": ", errno_text());
      if (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
      if (::fstat(file_.get(), &status) != 0 && errno != ESTALE) break;
    }
  }
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock() { ::unlink(path_.c_str()); }

 private:
  std::string path_;
  Descriptor file_;
};

class Stage {
 public:
  explicit Stage(const std::string& path) : path_(path), folder_(path_.parent_path()) {}

  // Private until its files have their modes.
  std::string create_draft() const {
    check(::mkdir(path_.c_str(), 0700) == 0);
    fs::create_directory(path_ / "new");
    fs::create_directory(path_ / "old");
    return path_ / "new";
  }

  void switch_to_draft(const std::vector<std::string>& obsolete) const {
    const std::set<std::string> names = prepare(obsolete);
    if (names.size() == 1 || ::symlink("old", (path_ / "current").c_str()) != 0) {
      return switch_without_links(names);
    }
    for (const std::string& name : names) {
      if (!fs::exists(folder_ / name)) continue;
      create_parent(path_ / "old", name);
      link_or_copy(folder_ / name, path_ / "old" / name);
    }
    check(::chmod(path_.c_str(), 0755) == 0);
    flush_folders(path_ / "old", names);
    check(flush_to_disk(path_) && flush_to_disk(folder_));
    for (const std::string& name : names) put_link(link_text(name), folder_ / name);
    flush_folders(folder_, names);
    put_link("new", path_ / "current");
    check(flush_to_disk(path_));
  }

  // Moves the current files over their links, from any state, and removes the stage.
  void dissolve() const {
    std::set<std::string> names;
    for (const char* side : {"old", "new"}) {
      for (std::string& name : files_below(path_ / side)) names.insert(std::move(name));
    }
    for (const std::string& name : names) {
      std::error_code no_link;
      if (fs::read_symlink(folder_ / name, no_link) == link_text(name)) move_in("current", name);
    }
    flush_folders(folder_, names);
    fs::remove_all(path_);
  }

 private:
  void check(bool is_done) const {
    if (!is_done) fail("cannot write to ", folder_.string(), ": ", errno_text());
  }

  // Returns the names that are left to switch.
  std::set<std::string> prepare(const std::vector<std::string>& obsolete) const {
    std::set<std::string> names(obsolete.begin(), obsolete.end());
    const std::vector<std::string> written = files_below(path_ / "new");
    for (const std::string& name : written) {
      require(!fs::is_directory(folder_ / name), "cannot write ", (folder_ / name).string(),
              ": it is a folder");
      create_folder((folder_ / name).parent_path());
      create_parent(path_ / "new", name);
      check(copy_permissions(folder_ / name, path_ / "new" / name));
      names.insert(name);
    }
    // A pipe, or a file behind the user's own link, lies elsewhere and is written by itself.
    std::erase_if(names, [&](const std::string& name) {
      const fs::path target = folder_ / name;
      if (!fs::is_other(target) && fs::weakly_canonical(target) == fs::canonical(folder_) / name) {
        return false;
      }
      if (const fs::path file = path_ / "new" / name; fs::exists(file)) {
        write_file(target, {read_file(file, INT64_MAX - 1)});
      } else {
        fs::remove(target);
      }
      return true;
    });
    return names;
  }

  // Where the file system has no links, a kill may leave part of a set, but no mixture of two.
  void switch_without_links(const std::set<std::string>& names) const {
    if (names.size() > 1) {
      for (const std::string& name : names) fs::remove(folder_ / name);
    }
    for (const std::string& name : names) move_in("new", name);
    flush_folders(folder_, names);
  }

  void move_in(const char* side, const std::string& name) const {
    if (const fs::path file = path_ / side / name; fs::exists(file)) {
      fs::rename(file, folder_ / name);
    } else {
      fs::remove(folder_ / name);
    }
  }

  // Relative, so that it survives a move of the folder.
  fs::path link_text(const fs::path& name) const {
    return (path_.filename() / "current" / name).lexically_relative(name.parent_path());
  }

  void put_link(const fs::path& text, const fs::path& place) const {
    fs::create_symlink(text, path_ / "link");
    fs::rename(path_ / "link", place);
  }

  // A subfolder of the stage hides as much as the real one.
  void create_parent(const fs::path& side, const fs::path& name) const {
    if (!name.has_parent_path()) return;
    fs::create_directories(side / name.parent_path());
    check(copy_permissions(folder_ / name.parent_path(), side / name.parent_path()));
    fs::permissions(side / name.parent_path(), fs::perms::owner_all, fs::perm_options::add);
  }

  void flush_folders(const fs::path& root, const std::set<std::string>& names) const {
    std::set<fs::path> folders{root};
    for (const std::string& name : names) folders.insert((root / name).parent_path());
    for (const fs::path& folder : folders) check(flush_to_disk(folder) || errno == ENOENT);
  }

  fs::path path_;
  fs::path folder_;
};

// Under the lock, every stage is a dead writer's.
void dissolve_stages(const std::string& folder) {
  for (const std::string& path : temporary_paths(folder, kStageEnd)) Stage(path).dissolve();
}

void under_writer_lock(const std::string& folder, FunctionRef<void()> body) {
  try {
    const WriterLock lock(folder);
    dissolve_stages(folder);
    body();
  } catch (const fs::filesystem_error& error) {
    fail("cannot write to ", folder, ": ", error.code().message());
  }
}

// An error names a file as the user knows it.
void write_draft(const std::string& draft, const std::string& folder,
                 FunctionRef<void(const std::string&)> write) {
  try {
    write(draft);
  } catch (const Error& error) {
    std::string message = error.what();
    if (const size_t at = message.find(draft); at != std::string::npos)
      message.replace(at, draft.size(), folder);
    throw Error(message, error.status());
  }
}

}  // namespace

void replace_files(const std::string& folder, FunctionRef<void(const std::string&)> write,
                   const std::vector<std::string>& obsolete) {
  create_folder(folder);
  under_writer_lock(folder, [&] {
    const Stage stage(temporary_path(folder, kStageEnd));
    try {
      write_draft(stage.create_draft(), folder, write);
      stage.switch_to_draft(obsolete);
    } catch (...) {
      stage.dissolve();
      throw;
    }
    stage.dissolve();
  });
}

void finish_replacing_files(const std::string& folder) {
  under_writer_lock(folder, [] {});
}

void read_files(const std::string& path, FunctionRef<void()> read) {
  const auto version = [&] {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) status = {};
    return std::tuple(status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  };
  constexpr int kMostTries = 10;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const auto before = version();
    read();
    if (version() == before) return;
  }
  fail(path, " keeps changing while it is read");
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code no_folder;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, no_folder)) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(folder));
  }
  return names;
}

}  // namespace opdock::host
