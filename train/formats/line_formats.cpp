// The formats with an example on each line: fastText's labelled text, and LIBSVM.
#include <algorithm>

#include "train/data/joined_sources.hpp"
#include "train/formats/text_reader.hpp"

namespace opdock::train {
namespace {

using host::JsonPath;

class LineReader : public TextReader {
 public:
  using TextReader::TextReader;

 protected:
  Record split(std::string_view text, bool is_complete) final {
    return first_line(text, is_complete, text_);
  }

  std::string_view text_;
};

class LabelledTextReader final : public LineReader {
 public:
  using LineReader::LineReader;

 private:
  bool parse(Examples& examples) override {
    // Predictions have a row for each line.
    if (!is_predicting() && trimmed(text_).empty()) return false;
    const std::string_view text = take_labels();
    if (reads_labels()) {
      require(!labels_.empty(), "the line has no word that starts with ", kPrefix);
      if (labels_.size() > 1) {
        fail("the line has two labels, ", excerpt(labels_[0]), " and ", excerpt(labels_[1]),
             ", and an example takes one");
      }
      require(!labels_.front().empty(), "nothing follows ", kPrefix);
      encode_label(labels_, examples);
    }
    encode_feature(0, {&text, 1}, examples);
    return true;
  }

  // Returns the line without them.
  std::string_view take_labels() {
    labels_.clear();
    joined_.clear();
    std::string_view rest = text_;
    for (size_t at = rest.find(kPrefix); at != std::string_view::npos;
         at = rest.find(kPrefix, at)) {
      const std::string_view before = rest.substr(0, at);
      if (!before.empty() && space_at_end(before, parsing().cells.spaces()) == 0) {
        ++at;
        continue;
      }
      size_t end = at += kPrefix.size();
      while (end < rest.size() && space_at_start(rest.substr(end), parsing().cells.spaces()) == 0)
        ++end;
      labels_.push_back(rest.substr(at, end - at));
      joined_ += before;
      rest.remove_prefix(end);
      at = 0;
    }
    return joined_.empty() ? rest : joined_.append(rest);
  }

  static constexpr std::string_view kPrefix = "__label__";
  std::vector<std::string_view> labels_;
  std::string joined_;
};

class LibsvmReader final : public LineReader {
 public:
  using LineReader::LineReader;

 private:
  bool parse(Examples& examples) override {
    const size_t comment = text_.find('#');
    split_words(text_.substr(0, comment), Spaces::unicode, words_);
    // Without its label, an example of nothing but zeros is a blank line.
    if (words_.empty() && (!is_predicting() || comment != std::string_view::npos)) return false;
    const bool has_label = !words_.empty() && words_.front().find(':') == std::string_view::npos;
    if (reads_labels()) {
      if (!has_label || words_.front().find(',') != std::string_view::npos) {
        fail("the line should start with one label, but starts with ", excerpt(words_.front()));
      }
      encode_label(Cells(words_).first(1), examples);
    }
    std::erase_if(words_, [](std::string_view word) { return word.starts_with("qid:"); });
    encode_feature(0, Cells(words_).subspan(has_label ? 1 : 0), examples);
    return true;
  }

  std::vector<std::string_view> words_;
};

template <class LinesReader>
class LineFormat final : public Format {
 public:
  template <class MakeEncoder>
  LineFormat(const JsonPath& section, Keys& keys, const MakeEncoder& make) : Format(section, keys) {
    add_input(kDataBlob, make(task), section);
  }

  std::unique_ptr<Source> open(const Paths& paths, Pass pass) override {
    return chained_source(paths, [this, pass](const std::string& path) {
      return std::make_unique<Lines>(*this, path, pass);
    });
  }

 private:
  ColumnNames columns_of(size_t /*input*/) const override {
    return std::is_same_v<LinesReader, LibsvmReader> ? ColumnNames() : ColumnNames{"text"};
  }

  class Lines final : public TextSource {
   public:
    Lines(Format& format, const std::string& path, Pass pass)
        : TextSource(path, pass), format_(format) {}

    std::unique_ptr<Reader> reader(Pass pass) override {
      return std::make_unique<LinesReader>(format_, path_, cursor_at_first_record(), 1, pass,
                                           NumberParser());
    }

   private:
    Format& format_;
  };
};

}  // namespace

std::shared_ptr<Format> labelled_text_format(const JsonPath& section, Keys& keys) {
  return std::make_shared<LineFormat<LabelledTextReader>>(section, keys, [&](Task task) {
    return section.has("unit") || task == Task::next_token
               ? sequence_encoder(section, keys, task == Task::next_token)
               : ngram_encoder(section, keys);
  });
}

std::shared_ptr<Format> libsvm_format(const JsonPath& section, Keys& keys) {
  return std::make_shared<LineFormat<LibsvmReader>>(
      section, keys, [&](Task) { return pairs_encoder(section, keys); });
}

}  // namespace opdock::train
