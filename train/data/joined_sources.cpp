#include "train/data/joined_sources.hpp"

#include <bit>

#include "opdock/random.hpp"

namespace opdock::train {
namespace {

// It changes only while its first reader goes through it.
class ChainedSource final : public Source {
 public:
  using Opener = std::function<std::unique_ptr<Source>(const std::string&)>;

  ChainedSource(std::vector<std::string> paths, Opener open)
      : paths_(std::move(paths)), open_(std::move(open)) {}

  std::string name() const override { return concat(paths_.front(), " ... ", paths_.back()); }
  std::unique_ptr<Reader> reader(Pass pass) override {
    return std::make_unique<Chain>(*this, pass);
  }
  int64_t change_time() const override {
    int64_t latest = 0;
    for (const auto& file : files_) latest = std::max(latest, file->change_time());
    return latest;
  }

 private:
  class Chain final : public Reader {
   public:
    Chain(ChainedSource& source, Pass pass) : source_(source), pass_(pass) { enter(0); }

    bool read(Examples& examples) override {
      return advance([&] { return current_->read(examples); });
    }
    bool skip() override {
      return advance([&] { return current_->skip(); });
    }

    Place place() const override {
      Place place = current_->place();
      place.file = file_;
      return place;
    }

    void seek(Place first, Place end) override {
      if (first.file != file_) enter(first.file);
      end_ = end;
      checksum_ = 0;
      current_->seek(first, end_in_file());
    }

    double take_read_seconds() override {
      return std::exchange(seconds_, 0) + current_->take_read_seconds();
    }
    uint64_t take_checksum() override {
      return std::rotl(std::exchange(checksum_, 0), 1) ^ current_->take_checksum();
    }
    std::vector<std::string> warnings() const override {
      std::vector<std::string> all = warnings_;
      std::ranges::move(current_->warnings(), std::back_inserter(all));
      return all;
    }

   private:
    // What has been appended to a file since the first pass does not count.
    Place end_in_file() const { return end_->file == file_ ? *end_ : source_.ends_[file_]; }

    void enter(int64_t file) {
      if (file == std::ssize(source_.files_))
        source_.files_.push_back(source_.open_(source_.paths_[file]));
      current_ = source_.files_[file]->reader(pass_);
      current_->take_checksum();  // a header belongs to no part
      file_ = file;
    }

    template <class Step>
    bool advance(const Step& step) {
      while (!step()) {
        if (file_ == (end_ ? end_->file : std::ssize(source_.paths_) - 1)) return false;
        if (file_ == std::ssize(source_.ends_)) source_.ends_.push_back(current_->place());
        if (!end_) warnings_ = warnings();
        seconds_ = take_read_seconds();
        checksum_ = take_checksum();
        enter(file_ + 1);
        if (end_) current_->seek(current_->place(), end_in_file());
      }
      return true;
    }

    ChainedSource& source_;
    Pass pass_;
    int64_t file_ = 0;
    std::unique_ptr<Reader> current_;
    std::optional<Place> end_;
    // Of the files that it has left.
    uint64_t checksum_ = 0;
    double seconds_ = 0;
    std::vector<std::string> warnings_;
  };

  std::vector<std::string> paths_;
  Opener open_;
  std::vector<std::unique_ptr<Source>> files_;
  std::vector<Place> ends_;
};

class SplitReader final : public Reader {
 public:
  SplitReader(std::unique_ptr<Reader> whole, double share, bool takes_rest)
      : whole_(std::move(whole)), share_(share), takes_rest_(takes_rest) {}

  bool read(Examples& examples) override {
    for (;; ++next_) {
      const bool is_own = (random_.uniform(next_) < share_) != takes_rest_;
      if (!(is_own ? whole_->read(examples) : whole_->skip())) return false;
      if (is_own) return ++next_, true;
    }
  }

  Place place() const override {
    Place place = whole_->place();
    place.example = next_;
    return place;
  }
  void seek(Place first, Place end) override {
    next_ = first.example;
    whole_->seek(first, end);
  }
  double take_read_seconds() override { return whole_->take_read_seconds(); }
  uint64_t take_checksum() override { return whole_->take_checksum(); }
  std::vector<std::string> warnings() const override { return whole_->warnings(); }

 private:
  std::unique_ptr<Reader> whole_;
  double share_;
  bool takes_rest_;
  RandomStream random_{0x5B117};  // not the job's seed, so that its runs can be compared
  int64_t next_ = 0;
};

class SplitSource final : public Source {
 public:
  SplitSource(std::shared_ptr<Source> whole, double share, bool takes_rest)
      : whole_(std::move(whole)), share_(share), takes_rest_(takes_rest) {}

  std::string name() const override { return whole_->name(); }
  std::unique_ptr<Reader> reader(Pass pass) override {
    return std::make_unique<SplitReader>(whole_->reader(pass), share_, takes_rest_);
  }
  int64_t change_time() const override { return whole_->change_time(); }

 private:
  std::shared_ptr<Source> whole_;
  double share_;
  bool takes_rest_;
};

}  // namespace

std::unique_ptr<Source> chained_source(
    std::vector<std::string> paths,
    std::function<std::unique_ptr<Source>(const std::string&)> open) {
  if (paths.size() == 1) return open(paths.front());
  return std::make_unique<ChainedSource>(std::move(paths), std::move(open));
}

std::unique_ptr<Source> split_source(std::shared_ptr<Source> whole, double share, bool takes_rest) {
  return std::make_unique<SplitSource>(std::move(whole), share, takes_rest);
}

}  // namespace opdock::train
