// What the readers of text files share: records, line numbers and located errors.
#pragma once

#include "train/data/data_file.hpp"
#include "train/formats/encoding_reader.hpp"

namespace opdock::train {

inline constexpr int64_t kLongestRecord = 64 << 20;
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct Record {
  size_t size = 0;    // with its line end; 0 if the text holds no whole record
  int64_t lines = 1;  // that it spans
};

// The first line, which ends in LF, CRLF or CR, or where `is_complete` text ends.
Record first_line(std::string_view text, bool is_complete, std::string_view& line);
// The bytes of the line end at the start of `rest`; 0 if more text is needed to tell.
size_t line_end_size(std::string_view rest, bool is_complete);

// Throws if the record, or else the text that it has not ended in, is beyond the limit.
void require_short_record(std::string_view text, Record record);

// The record at `offset` bytes into the cursor's rest, where there is at least one byte. It loads
// text until `split(text, is_complete)` finds a whole one.
template <class Split>
Record load_record(Cursor& cursor, size_t offset, const Split& split) {
  for (;; cursor.load_more()) {
    const std::string_view text = cursor.rest().substr(offset);
    const Record record = split(text, cursor.is_complete());
    if (std::ssize(text) > kLongestRecord) require_short_record(text, record);
    if (record.size > 0) return record;
  }
}

// Refuses a file that starts like a binary one, and skips a byte order mark.
void start_text(Cursor& cursor);

class TextReader : public EncodingReader {
 public:
  // The cursor is at the first record, on that line. The format must outlive the reader.
  TextReader(Format& format, std::string path, Cursor cursor, int64_t line, Pass pass,
             NumberParser numbers);

  bool read(Examples& examples) final;
  Place place() const final { return {cursor_.offset(), parsing().line}; }
  void seek(Place first, Place end) final;
  double take_read_seconds() final { return cursor_.take_seconds(); }
  uint64_t take_checksum() final { return cursor_.take_checksum(); }
  std::vector<std::string> warnings() const final;

 protected:
  // Finds the first record of a text that is not empty, and keeps it for parse.
  virtual Record split(std::string_view text, bool is_complete) = 0;
  // Encodes that record, or returns false if it holds no example.
  virtual bool parse(Examples& examples) = 0;
  // Where an input comes from, for warnings.
  virtual std::string describe(size_t /*input*/) const { return "the file"; }

  void omit(Omission kind) { omit(kind, parsing().line); }
  void omit(Omission kind, int64_t line) { parsing().omissions.add(kind, line); }

 private:
  std::string path_;
  Cursor cursor_;
};

// A text file, whose start is read once.
class TextSource : public Source {
 public:
  TextSource(std::string path, Pass pass);

  std::string name() const final { return path_; }
  int64_t change_time() const final { return file_->change_time(); }

 protected:
  // The first call takes up where the constructors left off, so that a pipe is read only once.
  Cursor cursor_at_first_record();

  std::string path_;
  std::unique_ptr<DataFile> file_;
  std::optional<Cursor> start_;
  int64_t first_offset_ = 0;
};

}  // namespace opdock::train
